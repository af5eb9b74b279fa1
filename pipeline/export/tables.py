"""Exports: a table to a file, to PostgreSQL or to Redis. Readers see one whole version."""

from dataclasses import replace
from datetime import date
from types import ModuleType

import pyarrow.compute as pc
import pyarrow.dataset as ds

from pipeline.config.sections import is_url
from pipeline.errors import InputError
from pipeline.export.files import Cells, write_file
from pipeline.export.stores import Claim, Delivery, Part, Seen
from pipeline.project import Project
from pipeline.releases.ledger import read_ledger
from pipeline.tables.declarations import (
    LIVE,
    LIVE_BOUGHT_TOGETHER,
    LIVE_CATEGORY_LISTS,
    LIVE_COPIES,
    LIVE_DEFAULT,
    LIVE_LISTS,
    LIVE_SIMILAR_ITEMS,
    Table,
)

POSTGRES, REDIS = ("postgresql", "postgres"), ("redis", "rediss", "unix")
# What goes to a store beside `live`, by the end of its name there.
BESIDE_LIVE = {
    "_default": LIVE_DEFAULT,
    "_lists": LIVE_LISTS,
    "_categories": LIVE_CATEGORY_LISTS,
    "_similar_items": LIVE_SIMILAR_ITEMS,
    "_bought_together": LIVE_BOUGHT_TOGETHER,
}


def export(
    project: Project,
    table: Table,
    target: str,
    day: date | None = None,
    model: str | None = None,
    name: str | None = None,
    cells: Cells = Cells.NO_FORMULAS,
    take_over: bool = False,
) -> int:
    """Export the table, and count its rows. A serving store gets `live` with all its lists."""
    if "://" not in target or is_url(target):
        if name or take_over:
            flag = "--name" if name else "--take-over"
            raise InputError(f"{flag} is for PostgreSQL and Redis.\nLeave it out for a file.")
        return write_file(_rows(project, table, day, model), target, cells)
    cells.refuse_flag()
    store = _store_at(target)
    # The last to take the lock reads the newest rows, so a slow export cannot undo a rollback.
    with project.locks.hold("serving"), project.storage.scratch() as scratch:
        # A page must not get the rows of every night.
        held = LIVE_COPIES.get(table.name, table) if day is None else table
        parts = _parts(project, table, _rows(project, held, day, model), name)
        delivery = Delivery(parts, Claim.of(project, take_over), scratch)
        return int(store.write_store(target, delivery))


def look_at(project: Project, url: str, name: str | None) -> Seen:
    """Read what a store holds of `live` and the lists beside it."""
    parts = _parts(project, LIVE, project.tables.files(LIVE).dataset(), name)
    seen: Seen = _store_at(url).read_store(url, parts)
    return seen


def _store_at(url: str) -> ModuleType:
    """The module with `write_store` and `read_store` for a URL. Only its own driver is loaded."""
    scheme = url.partition("://")[0].lower()
    if scheme in POSTGRES:
        from pipeline.export import postgres

        return postgres
    if scheme in REDIS:
        from pipeline.export import redis

        return redis
    raise InputError(f"A store's URL starts with postgresql:// or redis://, not {scheme}://.")


def _parts(project: Project, table: Table, rows: ds.Dataset, name: str | None) -> list[Part]:
    name, tables = name or f"{project.config.name}_{table.name}", project.tables
    parts = [Part(name, table, rows)]
    for suffix, other in BESIDE_LIVE.items() if table is LIVE else ():
        if other is LIVE_DEFAULT or tables.version(other) >= 0:
            parts.append(Part(name + suffix, other, tables.files(other).dataset()))
    return parts


def _stored(project: Project, table: Table) -> ds.Dataset:
    """The table's rows. Of a night that a rollback has restored, only those that are served."""
    files = project.tables.files(table)
    if table.name not in LIVE_COPIES or not (ledger := read_ledger(project)).live_is_restored:
        return files.dataset()
    restored = set(files.only(date=ledger.live_date).paths)
    others = replace(files, paths=[path for path in files.paths if path not in restored])
    served = project.tables.files(LIVE_COPIES[table.name]).only(date=ledger.live_date)
    return ds.dataset([others.dataset(), served.dataset()])


def _rows(project: Project, table: Table, day: date | None, model: str | None) -> ds.Dataset:
    if project.tables.version(table) < 0:
        raise InputError(f"The table {table.name} has not been written yet.\nRun `nightrec run`.")
    rows = _stored(project, table)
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
