"""Growing LightGBM's trees on a softmax over each user's candidates."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from models.training.evidence import Evidence

if TYPE_CHECKING:
    from lightgbm import Booster

ROUNDS = 120
SETTINGS = {
    "learning_rate": 0.1,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.3,
    "lambda_l2": 10,
    "max_bin": 63,
    "bin_construct_sample_cnt": 30_000,  # sorting more rows, for so few bins, is time lost
    "feature_pre_filter": False,  # with it, a log whose features are all constant is an error
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


def grow_trees(evidence: list[Evidence], names: list[str], first: int, seed: int) -> "Booster":
    """On the features from `first` on. Scores are log-odds, as the linear ranker's are."""
    import lightgbm

    counts = torch.cat([each.mask.sum(dim=1) for each in evidence]).numpy()
    users, starts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
    gains = torch.cat([each.gains[each.mask] for each in evidence]).numpy()
    totals = np.bincount(users, gains)[users]

    def slopes(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[users])
        chances = odds / np.add.reduceat(odds, starts)[users]
        return totals * chances - gains, totals * chances * (1 - chances)

    rows = torch.cat([each.features[..., first:][each.mask] for each in evidence]).numpy()
    settings = SETTINGS | {
        "objective": slopes,
        "seed": seed,
        "num_threads": torch.get_num_threads(),
    }
    return lightgbm.train(
        settings, lightgbm.Dataset(rows, gains, feature_name=names[first:]), ROUNDS
    )
