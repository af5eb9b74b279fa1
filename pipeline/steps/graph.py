"""The steps of a night and their order. `run`, backfills, the DAG and `plan` all follow this."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import NamedTuple

from pipeline.config import Config
from pipeline.runs.context import CHAMPION, DATA, FULL, SCORE
from pipeline.runs.step import Step
from pipeline.steps import (
    clicks,
    counts,
    evaluate,
    experiment,
    export,
    ingest,
    neighbours,
    promote,
    publish,
    report,
    sequences,
    train,
    validate,
)


class OnFailure(StrEnum):
    """What the rest of the night does. The run ends as failed in any case."""

    STOP = "stop"
    SERVE_CHAMPION = "serve_champion"  # a live night goes on in the mode `champion`
    CONTINUE = "continue"


class Node(NamedTuple):
    step: type[Step]
    needs: Sequence[str] = ()  # steps whose results must be current, where the mode has them
    after: Sequence[str] = ()  # steps that only come first
    modes: Sequence[str] = (FULL, DATA, SCORE, CHAMPION)
    on_failure: OnFailure = OnFailure.STOP


# `runs/context.py` says what each mode is for.
TRAINING_MODES, SCORING_MODES, LIVE_MODES = [FULL], [FULL, SCORE, CHAMPION], [FULL, CHAMPION]
SERVE_CHAMPION, CONTINUE = OnFailure.SERVE_CHAMPION, OnFailure.CONTINUE

# In the order in which `run` takes them, so a step names only steps above it.
GRAPH = [
    Node(ingest.Ingest),
    Node(validate.Validate, after=["ingest"]),
    Node(clicks.Clicks, needs=["validate"]),
    Node(sequences.Sequences, needs=["clicks"]),
    # A step that does not find the night's counts makes those that it needs itself.
    Node(counts.Count, needs=["sequences"], modes=TRAINING_MODES, on_failure=SERVE_CHAMPION),
    Node(
        train.Train,
        needs=["sequences"],
        after=["counts"],
        modes=TRAINING_MODES,
        on_failure=SERVE_CHAMPION,
    ),
    Node(evaluate.Evaluate, needs=["train"], modes=TRAINING_MODES, on_failure=SERVE_CHAMPION),
    Node(promote.Promote, needs=["evaluate"], modes=TRAINING_MODES, on_failure=SERVE_CHAMPION),
    Node(publish.Publish, needs=["sequences", "promote"], modes=SCORING_MODES),
    Node(export.Export, after=["publish"], modes=LIVE_MODES, on_failure=CONTINUE),
    Node(
        neighbours.Neighbours, after=["publish", "export"], modes=SCORING_MODES, on_failure=CONTINUE
    ),
    Node(experiment.Experiment, after=["publish"], modes=LIVE_MODES, on_failure=CONTINUE),
    Node(report.Report, after=["publish", "experiment"], modes=SCORING_MODES, on_failure=CONTINUE),
]
NODES = {node.step.name: node for node in GRAPH}


class Task(NamedTuple):
    """A step as one config has it: `train` becomes a task for each model."""

    step: Step
    node: Node
    needs: list["Task"]
    after: list["Task"]

    @property
    def id(self) -> str:
        return f"{self.step.name}_{self.step.model}" if self.step.model else self.step.name


def plan(config: Config, mode: str = FULL) -> list[Task]:
    """The tasks of a night in this mode, each after all that it waits for."""
    tasks: list[Task] = []
    for node in (node for node in GRAPH if mode in node.modes):
        for step in node.step.instances(config):
            siblings = [node.step(model) for model in step.needs_models(config)]
            needs = [t for t in tasks if t.step.name in node.needs or t.step in siblings]
            after = [t for t in tasks if t.step.name in node.after]
            tasks.append(Task(step, node, needs, after))
    return tasks


def champion_stands_in(config: Config, failed: Collection[str]) -> bool:
    """Whether the champion scores a live night on which these tasks have failed."""
    policies = {task.node.on_failure for task in plan(config) if task.id in failed}
    return policies == {OnFailure.SERVE_CHAMPION}
