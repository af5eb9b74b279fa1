"""What a step declares. `pipeline/steps/` holds the steps, and its `graph.py` their order."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self

from pipeline.config import Config
from pipeline.project import Project
from pipeline.runs.context import Night, R
from pipeline.tables.declarations import TABLES


@dataclass(frozen=True)
class Step:
    """One command and one Airflow task. A subclass's docstring is the command's help."""

    name: ClassVar[str]
    # Raise it when the same inputs would give another result, or when `inputs` changes.
    version: ClassVar[int] = 1
    spark: ClassVar[bool] = False
    spreads: ClassVar[bool] = False  # whether it uses Spark only where that is a cluster
    # Whether it copies `live` elsewhere: it then runs on live nights only, and is never skipped.
    exports_live: ClassVar[bool] = False

    model: str | None = None  # set for a step that runs once for each model

    @classmethod
    def instances(cls, config: Config) -> list[Self]:
        return [cls()]

    @property
    def command(self) -> list[str]:
        return [self.name, "--model", self.model] if self.model else [self.name]

    def needs_models(self, config: Config) -> list[str]:
        """The models for which this same step must have run first."""
        return []

    def wants_spark(self, config: Config) -> bool:
        is_cluster = config.airflow.spark_connection or not config.spark.master.startswith("local")
        return self.spark or bool(self.spreads and is_cluster)

    def wants_gpu(self, config: Config) -> bool:
        return False

    def share_of_cores(self, night: Night) -> int | None:
        """Its threads, where `run` should start its other models beside it."""
        return None


class UndatedStep(Step, ABC):
    """A step that runs before the date is settled, and knows itself what is left to do."""

    @abstractmethod
    def run(self, project: Project, force: bool = False, allow_shrink: bool = False) -> None: ...


class NightStep(Step, ABC, Generic[R]):
    """A step of one date. It is skipped while its record is current."""

    result: type[R]

    @abstractmethod
    def run(self, night: Night) -> R: ...

    @abstractmethod
    def summary(self, night: Night, result: R) -> str:
        """What it did, in numbers, for the last line of its log."""

    def inputs(self, night: Night) -> Any:
        """What the step reads, beside the results that it needs. A change outdates it."""

    def rerun_key(self, night: Night) -> Any:
        """What also makes the step run again, but does not outdate it for later steps.

        A night that is under way thus goes on, though another run ingests more or goes live.
        """

    def is_intact(self, night: Night, result: R) -> bool:
        """Whether the output is still there, by the files' sizes."""
        project = night.project
        return all(project.storage.find(key) for key in result.files) and all(
            project.tables.is_intact(TABLES[name], version, night.date)
            for name, version in result.tables.items()
        )
