"""Label each event as a click or a non-click."""

from typing import Any

from pipeline.runs.context import Night
from pipeline.runs.results import ClicksResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.sources.clicks import VERSION, clicks_view
from pipeline.sources.incremental import update_view
from pipeline.tables.declarations import CLICKS, EVENTS


class Clicks(NightStep[ClicksResult]):
    """Turn ratings and event types into clicks and non-clicks."""

    name, result, spark, version = "clicks", ClicksResult, True, VERSION

    def inputs(self, night: Night) -> Any:
        return night.config.clicks

    def run(self, night: Night) -> ClicksResult:
        project, view = night.project, clicks_view(night.config)
        tables, passed = project.tables, night.result(ValidateResult).tables[EVENTS.name]
        with project.locks.hold(f"table-{CLICKS.name}"):
            tables.drop_if_unreadable(CLICKS)
            newest = tables.note(CLICKS).get("events_version", passed)
            version = update_view(project, view, passed, night.force)
            if newest > passed:  # this night reads its own version; users read the newest
                update_view(project, view, tables.version(EVENTS))
        return ClicksResult(tables={CLICKS.name: version})
