"""One run of one date, and the records that its steps leave under `nights/<date>/`."""

import logging
from dataclasses import dataclass, field
from datetime import date
from typing import Any, TypeVar

from pydantic import ValidationError

from models.data.local_time import end_of_day
from pipeline.config import Config
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runs.results import Result
from pipeline.tables.declarations import Table

log = logging.getLogger(__name__)

FULL = "full"
DATA = "data"  # stops after `sequences`
SCORE = "score"  # scores with the newest versions that saw nothing after the date
CHAMPION = "champion"  # scores with the champion, on a live night whose training has failed
BACKFILL_MODES = (DATA, SCORE)

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Night:
    project: Project
    date: date
    force: bool = False
    backfill: bool = False
    mode: str = FULL
    allow_quiet: bool = False
    allow_change: bool = False
    threads: int | None = None  # of a training that shares the cores; else as the config says
    # What a step has loaded and the next may use. The runner empties it before a step on Spark.
    loaded: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def config(self) -> Config:
        return self.project.config

    @property
    def is_backfill(self) -> bool:
        return self.backfill or self.mode in BACKFILL_MODES

    @property
    def end_time(self) -> int:
        """The first second past this night, in the models' local time. It is no Unix time."""
        return end_of_day(self.date)

    def key(self, *names: str) -> str:
        """The storage key of the night's folder, or of something in it."""
        return "/".join(("nights", str(self.date), *names))

    def record_key(self, kind: type[Result], model: str | None = None) -> str:
        return self.key(f"{kind.step}-{model}.json" if model else f"{kind.step}.json")

    def find(self, kind: type[R], model: str | None = None) -> R | None:
        """What a step last recorded, current or not. A damaged record counts as none."""
        key = self.record_key(kind, model)
        content = self.project.storage.read(key)
        try:
            return None if content is None else kind.model_validate_json(content)
        except ValidationError:
            log.warning("%s is damaged, so its step counts as not done", key)
            return None

    def result(self, kind: type[R], model: str | None = None) -> R:
        """The result of an earlier step. The runner has checked those that the graph names."""
        if found := self.find(kind, model):
            return found
        raise self.must_run(kind, model, "has not finished")

    def must_run(self, kind: type[Result], model: str | None, state: str) -> InputError:
        command = f"{kind.step} --model {model}" if model else kind.step
        return InputError(
            f"The step {kind.step} {state} for {self.date}.\n"
            f"Run `nightrec {command} --date {self.date}`, or `nightrec run --date {self.date}`."
        )

    def table_versions(self, *tables: Table) -> dict[str, int]:
        """Of those tables that have rows of the night."""
        written = (table for table in tables if self.date in self.project.days_in(table))
        return {table.name: self.project.tables.version(table) for table in written}

    def save(self, result: Result, model: str | None = None) -> None:
        content = result.model_dump_json(indent=2).encode()
        self.project.storage.write(self.record_key(type(result), model), content)

    def invalidate(self, kind: type[Result]) -> None:
        """Have a step run again, as its output has been deleted. Its figures stay."""
        if found := self.find(kind):
            self.save(found.model_copy(update={"fingerprint": None}))
