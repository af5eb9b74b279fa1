"""Fit the chance that a user takes one of their own items again."""

from dataclasses import replace

import numpy as np
import torch

from models.counts.counts import Counts
from models.evaluation.splits import Window
from models.features.repeats import REPEATS, repeats_of
from models.ranking.blend import REPEAT_PRIOR
from models.ranking.stored import Weights
from models.training.linear import logistic_weights

MOST_USERS, MOST_CLICKS, STRENGTH = 5000, 500, 2.0


def fit_repeats(counts: Counts, window: Window) -> Weights:
    """On the users who clicked anything in the window. The counts are those of its start."""
    window = replace(window, exclude_seen=False)
    rows = np.random.default_rng(0).permutation(window.rows)[:MOST_USERS]
    past = window.before.take(rows)
    own = repeats_of(counts, past.histories_in(counts.users, counts.items).clicks.tail(MOST_CLICKS))
    items = counts.items.vocabulary.translate(own.columns, past.items.vocabulary)
    hits = torch.from_numpy(window.truth.take(rows).has(own.rows, items))
    if not hits.any():
        return Weights(REPEAT_PRIOR)
    prior = torch.tensor([REPEAT_PRIOR.get(name, 0.0) for name in REPEATS])
    return Weights.of(
        REPEATS, logistic_weights(torch.from_numpy(own.values), hits, prior, STRENGTH)
    )
