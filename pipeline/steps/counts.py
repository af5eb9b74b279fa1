"""Count the night's log: up to the test window for `evaluate` and `promote`, and whole."""

from datetime import date
from functools import partial
from typing import Any

from models.registry import BLEND
from pipeline.config import Config
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runs.results import Result
from pipeline.runs.step import NightStep
from pipeline.scoring.counts import NightCounts, counted_with
from pipeline.scoring.training_data import load_split


class CountsResult(Result):
    step = "counts"


class Count(NightStep[CountsResult]):
    """Count trends and related items, which the blend reads."""

    name, result, spreads = "counts", CountsResult, True

    def inputs(self, night: Night) -> Any:
        return counted_with(night), night.config.model_settings[BLEND].model_dump(
            exclude_unset=True
        )

    def run(self, night: Night) -> CountsResult:
        from models.device import prepare_process
        from pipeline.scoring.spread import spread_of

        prepare_process(night.config.thread_count)
        night.project.storage.delete(night.key("counts"))
        (files,) = spread_of(night.project)(partial(_count, night.config), [night.date])
        return CountsResult(files=files)


def _count(config: Config, day: date) -> list[str]:
    """On a cluster an executor runs this, so that the driver never holds the log."""
    from models.training.stages import size_of

    night = Night(Project(config), day)
    split, counts = load_split(night), NightCounts(night)
    settings: Any = config.model_settings[BLEND].sized_for(size_of(split.validation))
    return [
        counts.store(data, settings.horizon_days) for data in (split.test.before, split.test.data)
    ]
