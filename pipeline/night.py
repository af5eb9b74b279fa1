"""One date's steps: their order, their fingerprints, and the record of what is done."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline import alerts
from pipeline.config import Config
from pipeline.errors import InputError
from pipeline.files import read_json, write_json
from pipeline.fingerprints import code_version, fingerprint
from pipeline.memory import release_memory
from pipeline.modes import BACKFILL_MODES, MODEL_STEPS, MODES
from pipeline.project import Project
from pipeline.tables.declarations import TABLES, Table

log = logging.getLogger(__name__)

RECORD_FORMAT = 1
# After ingest, which has no date. Each module has `run` and `inputs`, and may have `circumstances`.
# A change in either makes the step run again, but only `inputs` outdate it for the steps after it:
# a night that is under way goes on though another run ingests more or goes live.
STEPS = {
    "validate": "pipeline.step2_validate",
    "clicks": "pipeline.step3_clicks",
    "sequences": "pipeline.step4_sequences",
    "train": "pipeline.step5_train",
    "evaluate": "pipeline.step6_evaluate",
    "promote": "pipeline.step7_promote",
    "publish": "pipeline.step8_publish",
    "report": "pipeline.step9_report",
}

Record = dict[str, Any]


@dataclass(frozen=True)
class Night:
    project: Project
    date: date
    force: bool = False
    backfill: bool = False
    mode: str = "full"
    allow_quiet: bool = False

    @property
    def config(self) -> Config:
        return self.project.config

    @property
    def folder(self) -> Path:
        return self.project.folder_of(self.date)

    @property
    def end_time(self) -> int:
        """The first second since 1970 that is past this night."""
        return int(self.project.end_of(self.date).timestamp())

    def is_live(self) -> bool:
        """Whether this run may touch production. Ask again under the `production` lock."""
        if self.backfill or self.mode in BACKFILL_MODES:
            return False
        live_date = self.project.live_date()
        return live_date is None or self.date >= live_date

    def run(self, step: str, *model: str) -> None:
        """Run a step, unless it was done with the same inputs. `train` runs once for each model."""
        if step == "train" and not model:
            for name in self.config.model_settings:
                self.run(step, name)
            return
        label, file = " ".join((step, *model)), self._record_file(step, *model)
        store = self.project.store
        with store.in_use(), store.lock(f"{self.date}-{file.stem}"):
            expected = {
                "fingerprint": self.fingerprint(step, *model),
                "circumstances": self.circumstances(step),
            }
            if not self.force and self._holds(self.record(step, *model), expected):
                log.info("%s %s: unchanged, skipped", self.date, label)
                return
            log.info("%s %s", self.date, label)
            release_memory(self.project)
            started = time.perf_counter()
            file.unlink(missing_ok=True)  # a step that fails must not count as done
            record = import_module(STEPS[step]).run(self, *model)
            seconds = round(time.perf_counter() - started, 1)
            record |= expected | {"format": RECORD_FORMAT, "seconds": seconds}
            write_json(file, record)

    def fingerprint(self, step: str, *model: str) -> str:
        inputs = import_module(STEPS[step]).inputs(self, *model)
        return fingerprint(step, model, self.date, self.config.timezone, code_version(), inputs)

    def circumstances(self, step: str) -> str:
        describe = getattr(import_module(STEPS[step]), "circumstances", None)
        return fingerprint(describe and describe(self))

    def done(self, step: str, *model: str) -> Record:
        """The record of an earlier step, whose inputs must be as they were."""
        record = self.record(step, *model)
        if record and self._holds(record, {"fingerprint": self.fingerprint(step, *model)}):
            return record
        state = "is out of date" if record else "has not finished"
        command = " ".join((step, *(f"--model {name}" for name in model)))
        raise InputError(
            f"The step {step} {state} for {self.date}.\n"
            f"Run `nightrec {command} --date {self.date}`, or `nightrec run --date {self.date}`."
        )

    def record(self, step: str, *model: str) -> Record:
        """What a step last recorded, current or not; empty if nothing."""
        return read_json(self._record_file(step, *model))

    def forget(self, step: str) -> None:
        """Have the step run again, as its output has been deleted. Its figures stay."""
        for file in self.folder.glob(f"{step}*.json"):
            write_json(file, read_json(file) | {"fingerprint": None})

    def _holds(self, record: Record, expected: dict[str, str]) -> bool:
        store = self.project.store
        return (
            all(record.get(key) == value for key, value in expected.items())
            and all(self._can_read(TABLES[t], v) for t, v in record.get("tables", {}).items())
            and all((store.home / path).exists() for path in record.get("files", []))
        )

    def _can_read(self, table: Table, version: int) -> bool:
        """Later steps read the log's tables as they were, and those of a date as they are."""
        store = self.project.store
        if store.version(table) < version:
            return False
        return "date" in table.partition or store.files(table, version).exist()

    def _record_file(self, step: str, *model: str) -> Path:
        return self.folder / f"{'-'.join((step, *model))}.json"


def run_night(
    project: Project,
    day: date | None = None,
    force: bool = False,
    backfill: bool = False,
    *,
    mode: str = "full",
    allow_quiet: bool = False,
) -> Night:
    """Ingest, settle the date, and run every step in this process. A failure sends one alert."""
    with alerts.alerting(project, day, "ingest"):
        import_module("pipeline.step1_ingest").run(project, force)
        night = Night(project, day or project.latest_day(), force, backfill, mode, allow_quiet)
    run_steps(night)
    return night


def run_steps(night: Night) -> None:
    with night.project.store.lock(f"{night.date}-night"):
        for step in MODES[night.mode]:
            with alerts.alerting(night.project, night.date, step, not night.is_live()):
                try:
                    night.run(step)
                except Exception as error:
                    _salvage(night, step, error)
                    raise
        if night.is_live():
            with alerts.alerting(night.project, night.date, "export"):
                import_module("pipeline.serving").export_live(night.project)


def _salvage(night: Night, step: str, error: Exception) -> None:
    """Do what can still be done. The error that ends the run stays the first one."""
    if step in MODEL_STEPS and night.is_live() and night.project.live_date():
        log.warning("%s failed, so the champion scores %s", step, night.date)
        try:
            replace(night, mode="champion").run("publish")
            import_module("pipeline.serving").export_live(night.project)
        except Exception as second:
            log.warning("that failed too: %s", alerts.in_words(second))
    with suppress(Exception):
        failure = alerts.describe(night.date, step, error)
        import_module(STEPS["report"]).write_report(night, failure)
