"""Update incremental views: tables that are derived from `events` one load at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.runtime.places import Place
from pipeline.tables.batches import write, write_rows
from pipeline.tables.declarations import EVENTS, Table
from pipeline.tables.files import Files

COLUMNS = [name for name in EVENTS.columns if name not in ("source_file", "event_id", "occurrence")]


@dataclass(frozen=True)
class View:
    table: Table
    transform: Callable[[pa.Table], pa.Table]  # of any batch of events
    settings: Any  # all else that decides the rows, the transform's own version included
    # Joins the batches' results, where they are small and must not repeat a key.
    combine: Callable[[pa.Table], pa.Table] | None = None


def update_view(
    project: Project, view: View, events_version: int, force: bool = False, spark: bool = True
) -> int:
    """Make a view that of one version of `events`, and mend it. Returns the view's version.

    Without `spark`, this process does the work, one file at a time.
    """
    tables, table = project.tables, view.table
    tables.drop_if_unreadable(table)
    events, built = tables.files(EVENTS, events_version), tables.note(table).get("loads", {})
    loads, held = events.by_partition(), tables.files(table)
    wanted = {
        load: fingerprint([path.name for path in paths], view.settings)
        for load, paths in loads.items()
    }
    stale = {load for load in wanted | built if force or wanted.get(load) != built.get(load)}
    stale |= replace(held, paths=held.damaged()).by_partition().keys()
    if not stale:
        return tables.version(table)
    events = replace(events, paths=[path for load in sorted(stale) for path in loads.get(load, [])])
    with project.storage.scratch() as scratch:
        root = project.storage.shared(scratch)
        paths = _write_view(project, view, events, root, spark)
        note = {"events_version": events_version, "loads": wanted}
        return tables.commit(Files(table, root, paths), stale, note)


def _write_view(
    project: Project, view: View, events: Files, root: Place, spark: bool
) -> list[Place]:
    partition = view.table.partition
    if spark:
        batches = events.batches(project.spark, COLUMNS).map(view.transform)
        if not view.combine:
            return write(batches, root, partition)
        parts: Iterable[pa.Table] = batches.collect()
    else:
        files = (replace(events, paths=[path]).dataset() for path in events.paths)
        parts = (view.transform(file.to_table(COLUMNS).combine_chunks()) for file in files)
    if view.combine:
        parts = [view.combine(pa.concat_tables([view.table.schema.empty_table(), *parts]))]
    return [path for rows in parts for path in write_rows(rows, root, partition)]
