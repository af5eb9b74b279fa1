"""The step graph, as `nightrec plan` prints it."""

from typing import Any

from pipeline.cli.printing import as_columns
from pipeline.config import Config
from pipeline.steps.graph import plan


def summarise(config: Config, mode: str) -> list[dict[str, Any]]:
    return [
        {
            "task": task.id,
            "command": task.step.command,
            "version": task.step.version,
            "needs": [earlier.id for earlier in task.needs + task.after],
            "spark": task.step.spark,
            "gpu": task.step.wants_gpu(config),
            "modes": list(task.node.modes),
            "on_failure": task.node.on_failure,
        }
        for task in plan(config, mode)
    ]


def describe(tasks: list[dict[str, Any]]) -> str:
    rows = [["task", "wants", "on failure", "needs"]]
    for task in tasks:
        wants = "Spark" if task["spark"] else "GPU" if task["gpu"] else "-"
        rows.append([task["task"], wants, task["on_failure"], ", ".join(task["needs"]) or "-"])
    return as_columns(rows)
