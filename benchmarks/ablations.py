"""What each of the paper's ideas adds on ML-100K: leave-one-out, test figures, three seeds."""

from collections.abc import Iterator
from statistics import mean, stdev
from typing import Any

from models.evaluation.measure import Judge

from benchmarks.datasets import load
from models.evaluation.splits import leave_one_out
from models.ranking import Ranker
from models.ssept.config import SSEPTConfig
from models.training.stages import fit
from models.training.trainer import Run

VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "no-user-embedding": {"user_width": 0},
    "no-sse": {"replace_user": 0, "replace_input": 0, "replace_output": 0},
    "no-windows": {"window_probability": 0},
}
METRICS = ("ndcg_at_10", "recall_at_10", "sampled_ndcg_at_10")


def table(rows: list[str]) -> Iterator[list[object]]:
    split = leave_one_out(load("ml-100k"), exclude_seen=True)
    judge = Judge(split.test)
    yield ["variant", *METRICS]
    for variant in rows or VARIANTS:
        runs = []
        for seed in range(3):
            config = SSEPTConfig(**VARIANTS[variant])
            ranker = Ranker(fit("ssept", config, split.validation, Run(seed)).model)
            runs.append(judge.lists(ranker, surprise=False) | judge.sampled_lists(ranker))
        columns = ([run[metric] for run in runs] for metric in METRICS)
        yield [variant, *(f"{mean(each):.4f} ± {stdev(each):.4f}" for each in columns)]
