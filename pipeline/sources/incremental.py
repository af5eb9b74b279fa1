"""Update incremental views: tables that are derived from `events` one load at a time."""

from collections.abc import Callable
from typing import Any

import pyarrow.compute as pc

from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.batches import Batches
from pipeline.tables.declarations import EVENT_VALUES, EVENTS, Table
from pipeline.tables.delta import Rows


def update_view(
    project: Project,
    table: Table,
    events_version: int,
    transform: Callable[[Batches], Rows],
    settings: Any,
    force: bool = False,
) -> int:
    """Make `table` the transform of one version of `events`. Returns the table's version.

    `settings` holds all else that decides the rows, the transform's own version included.
    """
    tables = project.tables
    events, built = tables.files(EVENTS, events_version), tables.note(table).get("loads", {})
    wanted = {
        load: fingerprint([path.name for path in paths], settings)
        for load, paths in events.by_partition().items()
    }
    stale = [int(load) for load in wanted | built if force or wanted.get(load) != built.get(load)]
    if not stale:
        return tables.version(table)
    rows = events.batches(project.spark, (*EVENT_VALUES, "load"), pc.field("load").isin(stale))
    note = {"events_version": events_version, "loads": wanted}
    return tables.write(table, transform(rows), stale, note)
