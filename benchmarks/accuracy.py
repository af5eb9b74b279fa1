"""SSE-PT on the papers' data sets: leave-one-out, test figures."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from models.evaluation.measure import Judge

from benchmarks.datasets import load
from models.evaluation.splits import leave_one_out
from models.ranking import Ranker
from models.ssept.config import SSEPTConfig
from models.training.stages import train_stages
from models.training.trainer import Run

METRICS = ("ndcg_at_10", "recall_at_10", "sampled_ndcg_at_10", "sampled_recall_at_10")
SETTINGS: dict[str, dict[str, Any]] = {"games": {"preset": "long_tail"}}


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "stage", *METRICS, "epochs", "seconds so far"]
    for name in rows or ("ml-100k", "ml-1m", "games", "beauty"):
        split = leave_one_out(load(name), exclude_seen=True)
        config = SSEPTConfig(**SETTINGS.get(name, {}))
        judge, started = Judge(split.test), time.perf_counter()
        for stage in islice(train_stages("ssept", config, split, Run(show_progress=True)), 2):
            ranker = Ranker(stage.model)
            metrics = judge.lists(ranker, surprise=False) | judge.sampled_lists(ranker)
            figures = (f"{metrics[metric]:.4f}" for metric in METRICS)
            yield [name, stage.name, *figures, stage.epochs, round(time.perf_counter() - started)]
