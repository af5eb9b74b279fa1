"""Label each event as a click or a non-click."""

from functools import partial
from typing import Any

import pyarrow as pa

from pipeline.config import schema
from pipeline.runs.context import Night
from pipeline.runs.results import Labelled, Validated
from pipeline.runs.step import NightStep
from pipeline.sources.days import is_click
from pipeline.sources.incremental import update_view
from pipeline.tables.declarations import CLICKS, EVENTS


def to_clicks(events: pa.Table, clicks: schema.Clicks) -> pa.Table:
    return events.append_column("clicked", is_click(events, clicks)).select(CLICKS.schema.names)


class Clicks(NightStep[Labelled]):
    """Turn ratings and event types into clicks and non-clicks."""

    name, result, spark = "clicks", Labelled, True

    def inputs(self, night: Night) -> Any:
        return night.config.clicks

    def run(self, night: Night) -> Labelled:
        tables, passed = night.project.tables, night.result(Validated).tables[EVENTS.name]
        with night.project.locks.hold(f"table-{CLICKS.name}"):
            newest = tables.note(CLICKS).get("events_version", passed)
            version = self._update(night, passed, night.force)
            if newest > passed:  # this night reads its own version; users read the newest
                self._update(night, tables.version(EVENTS), force=False)
        return Labelled(tables={CLICKS.name: version})

    def _update(self, night: Night, events_version: int, force: bool) -> int:
        label = partial(to_clicks, clicks=night.config.clicks)
        settings = self.version, night.config.clicks
        return update_view(
            night.project, CLICKS, events_version, lambda rows: rows.map(label), settings, force
        )
