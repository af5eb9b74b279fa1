"""Label each event as a click or a non-click."""

from typing import Any

from pipeline.histories.clicks import VERSION, update_clicks
from pipeline.runs.context import Night
from pipeline.runs.results import ClicksResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.tables.declarations import CLICKS, EVENTS


class Clicks(NightStep[ClicksResult]):
    """Turn ratings and event types into clicks and non-clicks."""

    name, result, spark, version = "clicks", ClicksResult, True, VERSION

    def inputs(self, night: Night) -> Any:
        return night.config.clicks

    def run(self, night: Night) -> ClicksResult:
        passed = night.result(ValidateResult).tables[EVENTS.name]
        return ClicksResult(tables={CLICKS.name: update_clicks(night.project, passed, night.force)})

    def summary(self, night: Night, result: ClicksResult) -> str:
        passed = night.result(ValidateResult)
        return f"{passed.clicks:,} of the {passed.events:,} events are clicks"
