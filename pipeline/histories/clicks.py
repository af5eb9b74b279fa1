"""Tell clicks from non-clicks."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import Config
from pipeline.config.schema import Clicks
from pipeline.histories.incremental import View, update_view
from pipeline.project import Project
from pipeline.tables.declarations import CLICKS, DOUBLE, EVENTS, TEXT, UNDO

VERSION = 2  # raise it when the same events would give other rows of `clicks`


def is_click(events: pa.Table, clicks: Clicks) -> pa.ChunkedArray:
    """Flag the clicks. An event with no rating is a click, unless its type says otherwise."""
    liked = pc.greater_equal(events["rating"], clicks.threshold).fill_null(True)
    return pc.and_not(
        liked, pc.is_in(events["event_type"], pa.array([*clicks.types_of("non_click"), UNDO], TEXT))
    )


def weight_of(events: pa.Table, clicks: Clicks) -> pa.ChunkedArray:
    """Null, which counts as 1, for a type that `clicks.weights` does not name."""
    types = pa.array([name.strip().lower() for name in clicks.weights], TEXT)
    return pc.take(
        pa.array(clicks.weights.values(), DOUBLE), pc.index_in(events["event_type"], types)
    )


def to_clicks(events: pa.Table, clicks: Clicks) -> pa.Table:
    events = events.append_column("clicked", is_click(events, clicks))
    events = events.append_column("undoes", pc.equal(events["event_type"], UNDO).fill_null(False))
    return events.append_column("weight", weight_of(events, clicks)).select(CLICKS.schema.names)


def clicks_view(config: Config) -> View:
    return View(CLICKS, partial(to_clicks, clicks=config.clicks), (VERSION, config.clicks))


def update_clicks(project: Project, events_version: int, force: bool = False) -> int:
    """Returns the version of `clicks` that belongs to that version of `events`."""
    tables, view = project.tables, clicks_view(project.config)
    with project.locks.hold(f"table-{CLICKS.name}"):
        tables.drop_if_unreadable(CLICKS)
        newest = tables.note(CLICKS).get("events_version", events_version)
        version = update_view(project, view, events_version, force)
        if newest > events_version:  # a night reads its own version; users read the newest
            update_view(project, view, tables.version(EVENTS))
    return version
