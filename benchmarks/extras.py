"""What each addition to the paper is worth. It settles defaults, so it measures validation."""

from collections.abc import Iterator
from typing import Any

from benchmarks.datasets import load
from models.data.histories import SECONDS_PER_DAY
from models.evaluation.splits import Window, by_time, leave_one_out
from models.ssept.config import SSEPTConfig
from models.training.stages import fit
from models.training.trainer import TrainingOptions

BASE: dict[str, Any] = {
    "item_features": False,
    "time_gaps": False,
    "recency_days": None,
    "patience": 3,
}
CHANGES: dict[str, dict[str, Any]] = {
    "base": {},
    "+ item features": {"item_features": True},
    "+ time gaps": {"time_gaps": True},
    "+ recency": {"recency_days": 14},
    "- averaging": {"averaging": 0},
    "- distance bias": {"distance_bias": False},
    "- seen mask": {"mask_seen": False},
}


def _validation(name: str) -> Window:
    data = load(name, threshold=7 if name == "movietweetings" else None)
    if name == "ml-100k":  # a week of it has too few users
        return leave_one_out(data, exclude_seen=True).validation
    # The last four weeks are left alone, for tests on real calendar time.
    end = (int(data.histories.times.max()) // SECONDS_PER_DAY - 20) * SECONDS_PER_DAY
    return by_time(data, end, days=7, min_users=50, exclude_seen=True).validation


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "users", *CHANGES]
    for name in rows or ("ml-100k", "movietweetings", "online-retail"):
        window, figures = _validation(name), []
        for change in CHANGES.values():
            if "item_features" in change and not window.data.items.features.names:
                figures.append("no features")
                continue
            stage = fit("ssept", SSEPTConfig(**BASE | change), window, TrainingOptions())
            figures.append(f"{stage.curve[stage.epochs - 1]['ndcg_at_10']:.4f}")
        yield [name, len(window.rows), *figures]
