"""What each step hands to the steps after it. A result is stored as the step's record."""

from collections import Counter
from datetime import date
from typing import Any, ClassVar

from pydantic import BaseModel

FORMAT = 2


class Result(BaseModel):
    step: ClassVar[str]

    tables: dict[str, int] = {}  # the Delta version of each table that the step wrote
    files: list[str] = []  # keys under `home`
    warning: str | None = None  # an optional part failed, so the next run tries the step again

    # Set by the runner.
    format: int = FORMAT
    step_version: int = 0
    fingerprint: str | None = None  # None once the output has been deleted
    rerun_key: str = ""
    seconds: float = 0

    def digest(self) -> Any:
        """What later steps' fingerprints hold of this result."""
        return self.fingerprint


def checks_in_words(checks: list[dict[str, Any]]) -> str:
    counts = Counter(each["status"] for each in checks)
    return "checks: " + ", ".join(f"{count} {status}" for status, count in counts.most_common())


class ValidateResult(Result):
    step = "validate"

    content: str  # a digest of the events up to the night's end
    checks: list[dict[str, Any]]
    rows: dict[str, int]
    sources: dict[str, dict[str, int]] = {}  # each one's `rows`, where there are several
    events: int
    clicks: int

    def digest(self) -> Any:
        return self.content  # a changed threshold of a gate retrains nothing


class ClicksResult(Result):
    step = "clicks"


class SequencesResult(Result):
    step = "sequences"

    content: str


class TrainResult(Result):
    step = "train"

    weights: str  # a digest of the model's files
    settings: dict[str, Any]
    device: str
    stages: dict[str, dict[str, Any]]  # each with its cutoff, epochs and curve
    lineage: dict[str, Any]
    notes: list[str]

    def digest(self) -> Any:
        return self.fingerprint, self.weights


class Registered(BaseModel):
    version: str
    metrics: dict[str, float]


class EvaluateResult(Result):
    step = "evaluate"

    models: dict[str, Registered]

    @property
    def versions(self) -> dict[str, str]:
        return {name: each.version for name, each in self.models.items()}

    def digest(self) -> Any:
        return self.fingerprint, self.versions


class PromoteResult(Result):
    step = "promote"

    verdict: str | None = None  # None unless the night is live
    reason: str = ""
    comparison: dict[str, Any] | None = None


class PublishResult(Result):
    step = "publish"

    release_date: date
    versions: dict[str, str]
    model: str
    content: str
    checks: list[dict[str, Any]]
    live: bool
    rows: int
    similar_recall: dict[str, float] = {}


class ExperimentResult(Result):
    step = "experiment"

    lift: dict[str, Any] | None = None  # as `lift --json` prints it
