"""Tables that follow `events` one load at a time, so that keeping them costs what is new."""

from collections.abc import Callable
from typing import Any

import pyarrow.compute as pc

from pipeline.fingerprints import code_version, fingerprint
from pipeline.project import Project
from pipeline.tables.batches import Batches
from pipeline.tables.declarations import EVENT_VALUES, EVENTS, Table
from pipeline.tables.store import Rows


def mirror(
    project: Project,
    table: Table,
    events_version: int,
    transform: Callable[[Batches], Rows],
    settings: Any,
    force: bool = False,
) -> int:
    """Make `table` the transform of one version of `events`. Returns the table's version."""
    store = project.store
    events, held = store.files(EVENTS, events_version), store.note(table).get("loads", {})
    wanted = {
        load: fingerprint([path.name for path in paths], settings, code_version())
        for load, paths in events.by_partition().items()
    }
    due = [int(load) for load in wanted | held if force or wanted.get(load) != held.get(load)]
    if not due:
        return store.version(table)
    rows = events.batches(project.spark, (*EVENT_VALUES, "load"), pc.field("load").isin(due))
    note = {"events_version": events_version, "loads": wanted}
    return store.write(table, transform(rows), due, note)
