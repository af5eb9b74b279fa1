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
    store, threshold = night.project.store, night.config.clicks.threshold
    events = store.files(EVENTS, night.done("validate")["tables"][EVENTS.name])
    wanted = {
        load: fingerprint([path.name for path in paths], threshold, code_version())
        for load, paths in events.by_partition().items()
    }
    with store.lock(f"table-{CLICKS.name}"):
        held = store.note(CLICKS)
        due = [
            int(load) for load in wanted | held if night.force or wanted.get(load) != held.get(load)
        ]
        if due:
            frame = events.frame(night.project.spark)
            store.write(
                CLICKS, to_clicks(frame.where(frame.load.isin(due)), threshold), due, wanted
            )
        return {"tables": {CLICKS.name: store.version(CLICKS)}}
