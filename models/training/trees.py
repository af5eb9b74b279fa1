"""Growing trees with LightGBM, on a softmax over each user's candidates."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.ranking.trees import Trees
from models.training.examples import Examples, users_in

ROUNDS, LEAVES = 250, 31
ROWS = 700_000  # beyond this many, each user keeps only a sample of their other candidates
SETTINGS = {
    "learning_rate": 0.08,
    "num_leaves": LEAVES,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.2,
    "extra_trees": True,  # random thresholds, which learn less of one week's hits by heart
    "lambda_l2": 10,
    "max_bin": 63,
    "use_missing": False,
    "bin_construct_sample_cnt": 30_000,  # sorting more rows, for so few bins, is time lost
    "feature_pre_filter": False,  # with it, a log whose features are all constant is an error
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


def grow_trees(examples: list[Examples], effects: list[Tensor], seed: int) -> tuple[Trees, Tensor]:
    """Trees whose scores are log-odds, as the linear ranker's are, and each feature's gain."""
    import lightgbm  # it is slow to import, and only training needs it

    generator, each_user = torch.Generator().manual_seed(seed), max(ROWS / users_in(examples), 20)
    rows, labels, offsets, counts = [], [], [], []
    for each, effect in zip(examples, effects, strict=True):
        chance = min(each_user / each.mask.shape[1], 1)
        kept = each.hits | each.mask & (torch.rand(each.mask.shape, generator=generator) < chance)
        rows.append(each.features[kept].numpy())
        labels.append(each.labels[kept])
        # A sampled candidate stands for several.
        offsets.append(effect[kept] - ~each.hits[kept] * np.log(chance))
        counts.append(kept.sum(dim=1))
    gains, offset, sizes = (torch.cat(each).numpy() for each in (labels, offsets, counts))
    starts = sizes.cumsum() - sizes
    totals = np.add.reduceat(gains, starts).repeat(sizes)

    def slopes(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        scores = scores.astype(np.float32) + offset
        odds = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
        chances = odds / np.add.reduceat(odds, starts).repeat(sizes)
        return totals * chances - gains, totals * chances * (1 - chances)

    settings = SETTINGS | {
        "objective": slopes,
        "seed": seed,
        "num_threads": torch.get_num_threads(),
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(np.concatenate(rows), gains), ROUNDS)
    importance = torch.from_numpy(booster.feature_importance("gain")).float()
    return Trees.of(booster.dump_model(), LEAVES - 1), importance
