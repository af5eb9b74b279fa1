"""Count the night's log: up to the test window for `evaluate` and `promote`, and whole."""

from typing import Any

from pipeline.runs.context import Night
from pipeline.runs.results import Result, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.scoring.counts import counted_with, horizons_of


class CountsResult(Result):
    step = "counts"


class Count(NightStep[CountsResult]):
    """Count trends and related items, which the blend reads."""

    name, result, version, spreads = "counts", CountsResult, 3, True

    def inputs(self, night: Night) -> Any:
        return counted_with(night), horizons_of(night.config)

    def run(self, night: Night) -> CountsResult:
        from models.device import prepare_process
        from pipeline.scoring.counts_job import count_night

        prepare_process(night.config.thread_count)
        night.project.storage.delete(night.key("counts"))
        return CountsResult(files=count_night(night))

    def summary(self, night: Night, result: CountsResult) -> str:
        clicks = night.result(ValidateResult).clicks
        return f"{len(result.files)} sets of counts, of up to {clicks:,} clicks"
