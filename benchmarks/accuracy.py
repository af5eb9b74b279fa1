"""SSE-PT on the papers' data sets: leave-one-out, test figures."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from benchmarks.datasets import load
from benchmarks.single_model import paper_metrics
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import leave_one_out
from models.ssept.config import SSEPTConfig
from models.training.stages import train_stages
from models.training.trainer import TrainingOptions

METRICS = ("ndcg_at_10", "recall_at_10", "sampled_ndcg_at_10", "sampled_recall_at_10")
SETTINGS: dict[str, dict[str, Any]] = {"games": {"preset": "long_tail"}}


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "stage", *METRICS, "epochs", "seconds so far"]
    for name in rows or ("ml-100k", "ml-1m", "games", "beauty"):
        split = leave_one_out(load(name), exclude_seen=True)
        config = SSEPTConfig(**SETTINGS.get(name, {}))
        evaluator, started = Evaluator(split.test), time.perf_counter()
        stages = train_stages("ssept", config, split, TrainingOptions(show_progress=True))
        for stage in islice(stages, 2):
            metrics = paper_metrics(stage.model, evaluator)
            figures = (f"{metrics[metric]:.4f}" for metric in METRICS)
            yield [name, stage.name, *figures, stage.epochs, round(time.perf_counter() - started)]
