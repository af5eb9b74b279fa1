"""ML-100K: how far an item's score falls without the clicks named as its reason, or random ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from benchmarks.datasets import load
from benchmarks.single_model import top_10
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.evaluation.splits import leave_one_out
from models.ranking.reasons import LATEST_CLICKS, NAMED_ITEMS, Reasoner
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from pipeline.scoring.intervals import bootstrap_mean, interval

K = 10


def table(rows: list[str]) -> Iterator[list[object]]:
    split = leave_one_out(load("ml-100k", 3.5), True)
    yield ["model", "removed", "fall of the score over the catalogue's mean"]
    for name in rows or ["ssept"]:
        model = fit(name, MODELS[name].config(), split.validation, TrainingOptions()).model
        data = split.validation.before.continuing(model.users, model.items)
        enough = np.flatnonzero(data.histories.clicks.lengths > NAMED_ITEMS)
        data = data.with_histories(data.histories.take(enough))
        lists = top_10(model, data)
        named = Reasoner(name, {name: model}).explain(data, lists, None).items
        for label, falls in _falls(model, data.histories, lists.items, named).items():
            yield [name, label, "{:.3f} ± {:.3f}".format(*interval([bootstrap_mean(falls)]))]


@torch.inference_mode()
def _falls(
    model: Any, histories: Histories, listed: np.ndarray, named: np.ndarray
) -> dict[str, np.ndarray]:
    """For each user, the mean over the rows that name a reason."""
    score, rng, clicks = model.scorer(), np.random.default_rng(0), histories.clicks

    def lead(some: Histories) -> np.ndarray:
        scores = score(some, None)
        return (scores - scores.mean(dim=1, keepdim=True)).numpy()

    from_end = clicks.offsets[clicks.rows + 1] - np.arange(len(clicks.items))
    whole, rows, found = lead(histories), np.arange(len(histories)), dict[str, list[np.ndarray]]()
    for position in range(K):
        counts = (named[:, position] != UNKNOWN).sum(axis=1)

        def lowest(keys: np.ndarray, counts: np.ndarray = counts) -> np.ndarray:
            ranks = np.argsort(np.lexsort((keys, clicks.rows))) - clicks.offsets[clicks.rows]
            return ranks < counts[clicks.rows]

        noise = rng.random(len(from_end))
        removed = {
            "the named clicks": lowest(
                ~(named[clicks.rows, position] == clicks.items[:, None]).any(axis=1)
            ),
            "as many random clicks": lowest(noise),
            f"as many of the last {LATEST_CLICKS}": lowest(noise + (from_end > LATEST_CLICKS)),
            "as many of the newest": lowest(from_end),
        }
        for label, gone in removed.items():
            kept = np.ones(len(histories.items), bool)
            kept[np.flatnonzero(histories.clicked)[gone]] = False
            falls = (whole - lead(histories.where(kept)))[rows, listed[:, position]]
            found.setdefault(label, []).append(np.where(counts > 0, falls, np.nan))
    return {
        label: np.ma.masked_invalid(each).mean(axis=0).filled(np.nan)
        for label, each in found.items()
    }
