"""Run a night: each task of `steps/graph.py` in turn, unless its record is current."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

from pipeline.export.followers import catch_up
from pipeline.migration import prepare_home
from pipeline.project import Project
from pipeline.releases.ledger import is_live, live_date
from pipeline.report import write_report
from pipeline.runs import alerts, failures
from pipeline.runs.context import CHAMPION, DATA, FULL, Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runs.step import NightStep, UndatedStep
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.memory import release_memory
from pipeline.runtime.places import unless_store_is_down
from pipeline.side_by_side import SideBySide
from pipeline.steps.graph import OnFailure, Task, champion_stands_in, plan

log = logging.getLogger(__name__)


def run_night(
    project: Project,
    day: date | None = None,
    force: bool = False,
    backfill: bool = False,
    *,
    mode: str = FULL,
    allow_quiet: bool = False,
    allow_shrink: bool = False,
    allow_change: bool = False,
) -> Night:
    """Ingest, settle the date, and run every step in this process. A failure sends one alert."""
    try:
        run_undated_steps(project, force, day, allow_shrink)
        with failures.recording(project, None, "date"):
            day = day or project.latest_day()
    except Exception as error:
        failed = Night(project, day or project.yesterday(), backfill=backfill, mode=mode)
        announce(project, failures.describe(day, "ingest", error), failed)
        raise
    night = Night(project, day, force, backfill, mode, allow_quiet, allow_change)
    run_dated_steps(night)
    return night


def run_undated_steps(
    project: Project, force: bool = False, day: date | None = None, allow_shrink: bool = False
) -> None:
    prepare_home(project)
    with project.locks.hold(IN_USE, shared=True):
        catch_up(project)
        for task in plan(project.config):
            if isinstance(task.step, UndatedStep):
                with failures.recording(project, day, task.id):
                    task.step.run(project, force, allow_shrink)


def run_dated_steps(night: Night) -> None:
    """Run the night's tasks. After a failure, end the night as failed and raise the first error."""
    with night.project.locks.hold(f"{night.date}-night"):
        if errors := _run_tasks(night, plan(night.config, night.mode)):
            (task, error), *later = errors
            _log_later(later)
            failure = failures.describe(night.date, task.step.name, error)
            end_failed_night(night, [task.id for task, _ in errors], failure)
            raise error


def _run_tasks(night: Night, tasks: list[Task]) -> list[tuple[Task, Exception]]:
    """Run the tasks until one fails that the graph does not let the night go on without."""
    errors = []
    with SideBySide(night, _is_due) as others:
        for task in (task for task in tasks if isinstance(task.step, NightStep)):
            try:
                run_step(others.turn_of(task), task.step.name, task.step.model)
            except Exception as error:
                errors.append((task, error))
                if task.node.on_failure != OnFailure.CONTINUE:
                    break
    return errors


def _log_later(errors: list[tuple[Task, Exception]]) -> None:
    for task, error in errors:
        log.warning("%s failed too: %s", task.id, failures.in_words(error))


def end_failed_night(night: Night, failed: list[str], failure: failures.Failure) -> None:
    """Let the champion score the night if it may, and announce the failure."""
    try:
        if champion_stands_in(night.config, failed) and _is_live_with_champion(night):
            log.warning("%s failed, so the champion scores %s", failed[0], night.date)
            tasks = [t for t in plan(night.config, CHAMPION) if DATA not in t.node.modes]
            _log_later(_run_tasks(replace(night, mode=CHAMPION), tasks))
    finally:
        announce(night.project, failure, night)


def run_left_out(night: Night, failed: list[str]) -> None:
    """Run the tasks that a scheduler has left out after failures that the night may go on from."""
    tasks = plan(night.config, night.mode)
    failures_at = [number for number, task in enumerate(tasks) if task.id in failed]
    if failures_at and tasks[failures_at[0]].node.on_failure == OnFailure.CONTINUE:
        later = [task for task in tasks[failures_at[0] :] if task.id not in failed]
        _log_later(_run_tasks(night, later))


def announce(project: Project, failure: failures.Failure, night: Night) -> bool:
    """Send a failure's alert, and put it in the night's report. Returns whether it was sent."""
    backfill = night.is_backfill
    # Whatever has failed may fail again here, and must not keep the alert from going out.
    with suppress(Exception):
        backfill = not is_live(night)
    is_sent = alerts.send(project, failure, backfill)
    if failure["step"] not in ("tune", "study"):
        with suppress(Exception):
            write_report(night, failure)
    return is_sent


def _is_live_with_champion(night: Night) -> bool:
    with unless_store_is_down():
        return is_live(night) and live_date(night.project) is not None
    return False


def run_step(night: Night, name: str, model: str | None = None) -> None:
    """Run one step; for `train` with no model, run it for each model."""
    for task in plan(night.config, night.mode):
        if task.step.name == name and model in (None, task.step.model):
            if task.step.exports_live and not is_live(night):
                continue
            # A champion's failure to score must not hide why the night's own models failed.
            is_stand_in = night.mode == CHAMPION and not task.step.exports_live
            label = f"{task.id}_{CHAMPION}" if is_stand_in else task.id
            with (
                night.project.locks.hold(IN_USE, shared=True),
                night.project.locks.hold(f"{night.date}-{task.id}"),
                failures.recording(night.project, night.date, label),
            ):
                _run_task(night, task)


def _run_task(night: Night, task: Task) -> None:
    step, label = task.step, task.id.replace("_", " ", 1)
    assert isinstance(step, NightStep)
    require_needs(night, task)
    keys = _keys(night, task)
    if _is_current(night, task, keys):
        log.info("%s %s: unchanged, skipped", night.date, label)
        return
    log.info("%s %s", night.date, label)
    if step.spark:
        night.loaded.clear()
    release_memory(night.project.started_spark)
    started = time.perf_counter()
    # A step that fails must not count as done.
    night.project.storage.delete(night.record_key(step.result, step.model))
    result = step.run(night)
    seconds = round(time.perf_counter() - started, 1)
    night.save(result.model_copy(update=keys | {"seconds": seconds}), step.model)
    log.info("%s %s took %g s: %s", night.date, label, seconds, step.summary(night, result))


def _keys(night: Night, task: Task) -> dict[str, Any]:
    assert isinstance(task.step, NightStep)
    return {
        "step_version": task.step.version,
        "fingerprint": _fingerprint(night, task),
        "rerun_key": fingerprint(task.step.rerun_key(night)),
    }


def _is_due(night: Night, task: Task) -> bool:
    return not _is_current(night, task, _keys(night, task))


def _is_current(night: Night, task: Task, keys: dict[str, Any]) -> bool:
    step = task.step
    assert isinstance(step, NightStep)
    last = None if night.force or step.exports_live else night.find(step.result, step.model)
    is_same = last and not last.warning and last.model_dump(include=set(keys)) == keys
    return bool(is_same and step.is_intact(night, last))


def require_needs(night: Night, task: Task, checked: set[str] | None = None) -> None:
    """Raise unless all that a task builds on, however indirectly, is current."""
    checked = set() if checked is None else checked
    for need in (each for each in task.needs if each.id not in checked):
        require_needs(night, need, checked)
        step = need.step
        assert isinstance(step, NightStep)
        result = night.result(step.result, step.model)
        # Another version's fingerprint cannot be worked out again. Trusting it lets a night that
        # is under way survive an upgrade.
        is_same_code = result.step_version == step.version
        expected = _fingerprint(night, need) if is_same_code else result.fingerprint
        if not expected or result.fingerprint != expected or not step.is_intact(night, result):
            raise night.must_run(step.result, step.model, "is out of date")
        checked.add(need.id)


def _fingerprint(night: Night, task: Task) -> str:
    assert isinstance(task.step, NightStep)
    needed = [need.step for need in task.needs if isinstance(need.step, NightStep)]
    digests = [night.result(step.result, step.model).digest() for step in needed]
    where = night.date, night.config.timezone
    return fingerprint(task.id, task.step.version, where, task.step.inputs(night), digests)
