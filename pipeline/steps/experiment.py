"""Bring an experiment's figures up to the night, for the report and MLflow."""

from typing import Any, Self

from pipeline.config import Config
from pipeline.releases.ledger import is_live
from pipeline.runs.context import Night
from pipeline.runs.results import ExperimentResult, PublishResult
from pipeline.runs.step import NightStep


class Experiment(NightStep[ExperimentResult]):
    """Compare the experiment's arms up to the night, as `lift` does."""

    name, result, spark = "experiment", ExperimentResult, True

    @classmethod
    def instances(cls, config: Config) -> list[Self]:
        return [cls()] if config.experiment else []

    def inputs(self, night: Night) -> Any:
        published = night.result(PublishResult)
        return published.content, published.rerun_key

    def run(self, night: Night) -> ExperimentResult:
        from pipeline.lift.figures import NothingToCompareError, lift
        from pipeline.lift.tracking import log_lift

        if not is_live(night):
            return ExperimentResult()
        try:
            found = lift(night.project, night.date)
        except NothingToCompareError:
            return ExperimentResult()
        log_lift(night.project, found)
        return ExperimentResult(lift=found)

    def summary(self, night: Night, result: ExperimentResult) -> str:
        if result.lift is None:
            return "no day has followed the experiment's lists yet"
        return (
            f"compared {sum(result.lift['users'].values()):,} users over {result.lift['days']} days"
        )
