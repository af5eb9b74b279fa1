"""The step graph as Airflow tasks."""

from datetime import timedelta
from functools import cache
from types import new_class
from typing import Any

from airflow.sdk import BaseOperator, chain

from pipeline.config import Config
from pipeline.runs.context import DATA, FULL
from pipeline.runs.step import UndatedStep
from pipeline.scheduling import DATE_TASK
from pipeline.scheduling.guards import CHAMPION_TASK, ChampionStep, IfLive, IfPublished
from pipeline.scheduling.operators import Command, OnSpark, SettleDate, Step
from pipeline.steps.graph import OnFailure, Task, plan


def task_policy(config: Config) -> dict[str, Any]:
    return {
        "retries": config.airflow.retries,
        "retry_delay": timedelta(minutes=2),
        "execution_timeout": timedelta(hours=config.airflow.timeout_hours),
    }


def training_place(config: Config) -> dict[str, Any]:
    """The pool, queue and executor settings of a task that wants a GPU."""
    settings = config.airflow.model_dump(include={"pool", "queue", "executor_config"})
    return {key: value for key, value in settings.items() if value}


def placed(
    kind: type[Command], config: Config, spark: bool = False, trains: bool = False, **options: Any
) -> Command:
    """A task that runs where the config says: in a pod, under spark-submit, or on the worker."""
    options |= training_place(config) if trains else {}
    if config.airflow.kubernetes:
        from pipeline.scheduling.pods import InPod

        return _combined(kind, InPod)(config=config, trains=trains, **options)
    if spark and not Command.in_process:
        kind = _combined(kind, OnSpark)
    return kind(config=config, **options)


@cache
def _combined(kind: type[Command], place: type[Command]) -> type[Command]:
    """An operator that takes its flags from `kind`, and runs its command as `place` does."""
    if kind is Command:
        return place
    name = kind.__name__ + place.__name__
    return new_class(name, (kind, place), {}, lambda space: space.update(__module__=__name__))


def night_tasks(config: Config, mode: str = FULL) -> dict[str, BaseOperator]:
    """Add the graph's tasks to the open DAG, with `date` and `publish_champion`. Keyed by id."""
    tasks = plan(config, mode)
    undated = {t.id: _operator(config, t) for t in tasks if isinstance(t.step, UndatedStep)}
    operators = undated | {DATE_TASK: placed(SettleDate, config, task_id=DATE_TASK)}
    chain(*operators.values())
    for task in (task for task in tasks if task.id not in undated):
        operators[task.id] = _operator(config, task)
        for earlier in task.needs + task.after:
            operators[DATE_TASK if earlier.id in undated else earlier.id] >> operators[task.id]
    if training := [t.id for t in tasks if t.node.on_failure == OnFailure.SERVE_CHAMPION]:
        champion = operators[CHAMPION_TASK] = placed(
            ChampionStep, config, spark=True, task_id=CHAMPION_TASK
        )
        followers = [operators[t.id] for t in tasks if "publish" in t.node.after]
        operators[training[-1]] >> champion >> followers
    return operators


def data_tasks(config: Config) -> list[BaseOperator]:
    """Add the tasks from `ingest` to `sequences` to the open DAG, one after the other."""
    return list(night_tasks(config, DATA).values())


def _operator(config: Config, task: Task) -> BaseOperator:
    step = task.step
    options: dict[str, Any] = {"task_id": task.id, "command": step.command}
    if step.exports_live:
        return placed(IfLive, config, **options)
    wants = step.wants_spark(config), step.wants_gpu(config)
    if "publish" in task.node.after:
        return placed(IfPublished, config, *wants, **options)
    if any(set(task.node.modes) - set(need.node.modes) for need in task.needs + task.after):
        options["trigger_rule"] = "none_failed"  # it also runs where the mode skips what it needs
    is_dated = not isinstance(step, UndatedStep)
    return placed(Step, config, *wants, dated=is_dated, **options)
