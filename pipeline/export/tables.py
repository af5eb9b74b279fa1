"""Exports: a table to a file, to PostgreSQL or to Redis. Readers see one whole version."""

from datetime import date
from typing import NamedTuple

import pyarrow.compute as pc
import pyarrow.dataset as ds

from pipeline.config.sections import is_url
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.tables.declarations import DEFAULT_LIST, LIVE, LIVE_LISTS, Table

POSTGRES, REDIS = ("postgresql", "postgres"), ("redis", "rediss", "unix")
DEFAULT_SUFFIX, LISTS_SUFFIX = "_default", "_lists"  # name what goes to a store beside `live`


class Part(NamedTuple):
    """One of the things that a store takes in one transaction."""

    name: str
    table: Table
    rows: ds.Dataset


def owner_column(table: Table) -> str | None:
    """The id column by which a serving store's readers look rows up."""
    return next((column for column in table.key if column.endswith("_id")), None)


def export(
    project: Project,
    table: Table,
    target: str,
    day: date | None = None,
    model: str | None = None,
    name: str | None = None,
    spreadsheet_safe: bool = False,
) -> int:
    """Export the table, and count its rows. A serving store gets `live` with all its lists."""
    scheme = target.partition("://")[0].lower() if "://" in target and not is_url(target) else None
    if name and not scheme:
        raise InputError("--name is for PostgreSQL and Redis.\nLeave it out for a file.")
    if spreadsheet_safe and scheme:
        raise InputError("--spreadsheet-safe is for a file.\nLeave it out for a store.")
    if scheme is None:
        from pipeline.export.files import write_file

        return write_file(_rows(project, table, day, model), target, spreadsheet_safe)
    if scheme in POSTGRES:
        from pipeline.export.postgres import write_store
    elif scheme in REDIS:
        from pipeline.export.redis import write_store
    else:
        raise InputError(f"A store's URL starts with postgresql:// or redis://, not {scheme}://.")
    # The last to take the lock reads the newest rows, so a slow export cannot undo a rollback.
    with project.locks.hold("serving"):
        name, tables = name or f"{project.config.name}_{table.name}", project.tables
        parts = [Part(name, table, _rows(project, table, day, model))]
        if table is LIVE:
            default = tables.files(DEFAULT_LIST).only(date=project.live_date())
            parts.append(Part(name + DEFAULT_SUFFIX, DEFAULT_LIST, default.dataset()))
        if table is LIVE and tables.version(LIVE_LISTS) >= 0:
            parts.append(Part(name + LISTS_SUFFIX, LIVE_LISTS, tables.files(LIVE_LISTS).dataset()))
        return write_store(target, parts)


def _rows(project: Project, table: Table, day: date | None, model: str | None) -> ds.Dataset:
    if project.tables.version(table) < 0:
        raise InputError(f"The table {table.name} has not been written yet.\nRun `nightrec run`.")
    rows = project.tables.files(table).dataset()
    if day and "event_time" in table.columns:
        rows, day = rows.filter(pc.field("event_time") < project.end_of(day)), None
    for column, value in (("date", day), ("model", model)):
        if value is None:
            continue
        if column not in table.columns:
            raise InputError(f"The table {table.name} has no {column}.\nLeave out --{column}.")
        rows = rows.filter(pc.field(column) == value)
        if not rows.count_rows():
            raise InputError(f"The table {table.name} has no row with the {column} {value}.")
    return rows
