"""The status in Prometheus's text format."""

from collections.abc import Iterator
from typing import Any

from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runs.results import PublishResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.steps.graph import plan

Gauge = tuple[str, str, str, dict[str, float]]  # its name, help and label, and the values by label


def as_prometheus(project: Project, state: dict[str, Any]) -> str:
    lines = []
    for name, about, label, values in _gauges(project, state):
        lines += [f"# HELP nightrec_{name} {about}", f"# TYPE nightrec_{name} gauge"]
        for key, value in values.items():
            labels = f'shop="{state["name"]}"' + f',{label}="{key}"' * bool(label)
            lines.append(f"nightrec_{name}{{{labels}}} {value + 0}")
    return "\n".join(lines)


def _gauges(project: Project, state: dict[str, Any]) -> Iterator[Gauge]:
    config = project.config
    age = float("inf") if state["age_days"] is None else state["age_days"]
    yield "live_age_days", "Days from the live night to today.", "", {"": age}
    yield "live_rows", "Rows in the table live.", "", {"": state["live_rows"]}
    followers = "live", "MLflow", *(f"serving[{n}]" for n in range(len(config.serving)))
    behind = {name: float(name in state["behind"]) for name in followers}
    yield "behind", "1 for what has not followed the ledger.", "follower", behind
    yield "failures", "Failures that stand, of any night.", "", {"": len(state["failures"])}
    yield "damaged", "1 if the table live is damaged.", "", {"": bool(state["damage"])}
    yield "refused_nights", "Challengers refused in a row.", "", {"": len(state["refused"])}
    if not (days := project.recorded_days()):
        return
    night = Night(project, days[-1])
    own = [each for each in state["failures"] if (each["date"] or "9") >= str(night.date)]
    yield "last_night_failed", "1 if the newest night has a failure.", "", {"": bool(own)}
    is_done = night.find(PublishResult) is not None
    yield "last_night_published", "1 once the newest night has lists.", "", {"": is_done}
    steps = ((t.id, t.step) for t in plan(config) if isinstance(t.step, NightStep))
    results = {name: night.find(step.result, step.model) for name, step in steps}
    seconds = {name: result.seconds for name, result in results.items() if result}
    yield "step_seconds", "How long each step of the newest night took.", "step", seconds
    if checked := night.find(ValidateResult):
        yield "source_rows", "Source rows up to that night.", "status", dict(checked.rows)
