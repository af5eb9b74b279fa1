"""Turn ratings and event types into clicks and non-clicks."""

from functools import partial
from typing import Any

import pyarrow as pa

from pipeline.config.schema import Clicks
from pipeline.days import is_click
from pipeline.night import Night, Record
from pipeline.tables.declarations import CLICKS, EVENTS
from pipeline.tables.mirror import mirror


def to_clicks(events: pa.Table, clicks: Clicks) -> pa.Table:
    return events.append_column("clicked", is_click(events, clicks)).select(CLICKS.schema.names)


def inputs(night: Night) -> Any:
    return night.done("validate")["content"], night.config.clicks.model_dump()


def run(night: Night) -> Record:
    store, passed = night.project.store, night.done("validate")["tables"][EVENTS.name]
    with store.lock(f"table-{CLICKS.name}"):
        newest = store.note(CLICKS).get("events_version", passed)
        version = _mirror(night, passed, night.force)
        if newest > passed:  # this night reads its own version; users read the newest
            _mirror(night, store.version(EVENTS), force=False)
    return {"tables": {CLICKS.name: version}}


def _mirror(night: Night, events_version: int, force: bool) -> int:
    clicks = night.config.clicks
    return mirror(
        night.project,
        CLICKS,
        events_version,
        lambda events: events.map(partial(to_clicks, clicks=clicks)),
        clicks.model_dump(),
        force,
    )
