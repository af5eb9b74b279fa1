"""Rebuild a range of nights, in any order or side by side. Finished steps are skipped."""

import logging
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

from pipeline.config import load_config
from pipeline.errors import NightrecError, exit_status
from pipeline.histories.days import Days
from pipeline.night import run_dated_steps
from pipeline.project import Project
from pipeline.releases.production import newest_release
from pipeline.runs.context import DATA, FULL, SCORE, Night
from pipeline.runs.failures import in_words
from pipeline.runs.results import PublishResult, SequencesResult
from pipeline.runtime.logs import log_to_stderr

log = logging.getLogger(__name__)

Failure = tuple[int, str]  # the exit status and the message


@dataclass(frozen=True)
class Job:
    day: date
    mode: str
    force: bool
    allow_quiet: bool


def days_between(first: date, last: date) -> list[date]:
    return [first + timedelta(days=n) for n in range((last - first).days + 1)]


def modes_for(project: Project, days: list[date], mode: str, train_every: int | None) -> list[str]:
    """Each day's mode. To score, the first day trains if no version allows it, and every Nth."""
    if mode != SCORE:
        return [mode] * len(days)
    trained = set(days[::train_every]) if train_every else set()
    found = newest_release(Night(project, days[0]))
    if found is None or found.date == days[0]:
        trained.add(days[0])
    return [FULL if day in trained else SCORE for day in days]


def describe(project: Project, jobs: list[Job]) -> Iterator[str]:
    days = Days.of(project)
    for job in jobs:
        night = Night(project, job.day)
        built = night.find(SequencesResult) if job.mode == DATA else night.find(PublishResult)
        state = "not built"
        if built and built.fingerprint:
            state = "built" if built.content == days.content(job.day) else "stale"
        yield f"{job.day}  {job.mode:5}  {state:9}  {days.events[job.day]:,} events ingested"


def backfill(project: Project, jobs: list[Job], parallel: int) -> None:
    """Run the jobs. A failed day does not stop the others."""
    failures: dict[date, Failure] = {}
    workers = partial(ProcessPoolExecutor, parallel, get_context("spawn"), log_to_stderr)
    with workers() if parallel > 1 else nullcontext() as pool:
        # Days that only score wait for those that train.
        for scoring in (False, True):
            some = [job for job in jobs if (job.mode == SCORE) == scoring]
            if pool:
                outcomes = _run_in(pool, project.config.file, some)
            else:
                outcomes = (_run(project, job) for job in some)
            failures |= {job.day: each for job, each in zip(some, outcomes, strict=True) if each}
    if failures:
        lines = [f"{day}: {message}" for day, (_, message) in sorted(failures.items())]
        summary = f"{len(failures)} of {len(jobs)} nights failed. Mend them, and run this again."
        error = NightrecError("\n".join([*lines, summary]))
        error.exit_status = min(status for status, _ in failures.values())
        raise error


def _run(project: Project, job: Job) -> Failure | None:
    night = Night(
        project, job.day, job.force, backfill=True, mode=job.mode, allow_quiet=job.allow_quiet
    )
    try:
        run_dated_steps(night)
    except Exception as error:
        log.warning("%s failed: %s", job.day, in_words(error))
        return exit_status(error), in_words(error)
    return None


def _run_in(
    pool: ProcessPoolExecutor, config_file: Path, jobs: list[Job]
) -> Iterator[Failure | None]:
    finished = 0
    try:
        for outcome in pool.map(_run_in_worker, [config_file] * len(jobs), jobs):
            finished += 1
            yield outcome
    except BrokenExecutor:
        advice = "A worker was killed. If it ran out of memory, lower --parallel."
        yield from [(1, advice)] * (len(jobs) - finished)


def _run_in_worker(config_file: Path, job: Job) -> Failure | None:
    return _run(_project(config_file), job)


@cache
def _project(config_file: Path) -> Project:
    """Open the project once in each worker, so that one Spark session serves all its days."""
    return Project(load_config(config_file))
