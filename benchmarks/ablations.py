"""What each of the paper's ideas adds on ML-100K: leave-one-out, test figures, three seeds."""

from collections.abc import Iterator
from statistics import mean, stdev
from typing import Any

from benchmarks.datasets import load
from benchmarks.single_model import paper_metrics
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import leave_one_out
from models.ssept.config import SSEPTConfig
from models.training.stages import fit
from models.training.trainer import TrainingOptions

VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "no-user-embedding": {"user_width": 0},
    "no-sse": {"replace_user": 0, "replace_input": 0, "replace_output": 0},
    "no-windows": {"window_probability": 0},
}
METRICS = ("ndcg_at_10", "recall_at_10", "sampled_ndcg_at_10")


def table(rows: list[str]) -> Iterator[list[object]]:
    split = leave_one_out(load("ml-100k"), exclude_seen=True)
    evaluator = Evaluator(split.test)
    yield ["variant", *METRICS]
    for variant in rows or VARIANTS:
        runs = []
        for seed in range(3):
            config = SSEPTConfig(**VARIANTS[variant])
            model = fit("ssept", config, split.validation, TrainingOptions(seed)).model
            runs.append(paper_metrics(model, evaluator))
        columns = ([run[metric] for run in runs] for metric in METRICS)
        yield [variant, *(f"{mean(each):.4f} ± {stdev(each):.4f}" for each in columns)]
