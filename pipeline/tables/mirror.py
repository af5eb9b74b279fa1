"""Tables that follow `events` one load at a time, so that keeping them costs what is new."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipeline.fingerprints import code_version, fingerprint
from pipeline.project import Project
from pipeline.tables.declarations import EVENTS, Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def mirror(
    project: Project,
    table: Table,
    events_version: int,
    transform: Callable[["DataFrame"], "DataFrame"],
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
    frame = events.frame(project.spark)
    note = {"events_version": events_version, "loads": wanted}
    return store.write(table, transform(frame.where(frame.load.isin(due))), due, note)
