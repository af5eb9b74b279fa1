"""Turn ratings into clicks and non-clicks. The table mirrors `events`, one load at a time."""

from typing import TYPE_CHECKING, Any

from pipeline.fingerprints import code_version, fingerprint
from pipeline.night import Night, Record
from pipeline.tables.declarations import CLICKS, EVENTS

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


def is_click(threshold: float) -> "Column":
    """An event has no rating only where none is mapped, and then every event is a click."""
    from pyspark.sql import functions as F

    return F.coalesce(F.col("rating") >= threshold, F.lit(True))


def to_clicks(events: "DataFrame", threshold: float) -> "DataFrame":
    clicked = is_click(threshold).alias("clicked")
    return events.select("user_id", "item_id", "event_time", clicked, "event_order", "load")


def inputs(night: Night) -> Any:
    return night.done("validate")["content"], night.config.clicks.threshold


def run(night: Night) -> Record:
    store, passed = night.project.store, night.done("validate")["tables"][EVENTS.name]
    with store.lock(f"table-{CLICKS.name}"):
        newest = store.note(CLICKS).get("events_version", passed)
        version = _mirror(night, passed, night.force)
        if newest > passed:  # this night reads its own version; users read the newest
            _mirror(night, newest, force=False)
    return {"tables": {CLICKS.name: version}}


def _mirror(night: Night, events_version: int, force: bool) -> int:
    store, threshold = night.project.store, night.config.clicks.threshold
    events, held = store.files(EVENTS, events_version), store.note(CLICKS).get("loads", {})
    wanted = {
        load: fingerprint([path.name for path in paths], threshold, code_version())
        for load, paths in events.by_partition().items()
    }
    due = [int(load) for load in wanted | held if force or wanted.get(load) != held.get(load)]
    if not due:
        return store.version(CLICKS)
    frame = events.frame(night.project.spark)
    clicks = to_clicks(frame.where(frame.load.isin(due)), threshold)
    return store.write(CLICKS, clicks, due, {"events_version": events_version, "loads": wanted})
