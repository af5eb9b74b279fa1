"""Weighing the ranker's parts and the base models, on windows that none of them learned from.

B: users, P: candidates.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.evaluation.metrics import ndcg
from models.ranking.blend import Blend
from models.ranking.ranker import PARTS
from models.ranking.stored import Weights
from models.training.examples import Examples
from models.training.linear import softmax_weights

BASE_PRIOR, OWN_MODEL_PRIOR, RANKER_PRIOR = {"ssept": 0.2, "purs": 0.05}, 0.01, 0.8
# The pull towards the priors: in users' worth of examples, and as a share of the examples, as one
# window's users are not independent.
STRENGTH, STRENGTH_SHARE = 1.0, 0.02
MIN_GAIN = 0.005  # in NDCG@10, for which a base model is worth asking


class HeldOut(NamedTuple):
    scores: Examples  # whose features are the ranker's PARTS, and then the base models' scores
    activity: Tensor  # [B, ACTIVITY]


def base_prior(names: Iterable[str]) -> dict[str, float]:
    return {name: BASE_PRIOR.get(name, OWN_MODEL_PRIOR) for name in names}


def fit_mix(
    blend: Blend, base: list[str], alone: list[HeldOut], joined: list[HeldOut]
) -> list[HeldOut]:
    """A base model that does not raise NDCG@10 gets the weight 0, and is then not asked.

    `joined` has the base models' candidates and scores, and `alone` the same users without them.
    Returns the one that the blend now follows.
    """
    alone = [each._replace(scores=_padded(each.scores, len(base))) for each in alone]
    own, scores = ([each.scores for each in held_out] for held_out in (alone, joined))
    plain, kept = _fitted(own, base, []), list(base)
    weights = _fitted(scores, base, kept) if base else plain
    for name in reversed(base):
        others = [each for each in kept if each != name]
        # Its scores must help: further candidates alone can seem to, by chance.
        without = _fitted(scores, base, others)
        bar = _ndcg(scores, without).mean()
        if not others:
            without, bar = plain, max(bar, _ndcg(own, plain).mean())
        weight = weights[len(PARTS) + base.index(name)]
        if weight <= 0 or _ndcg(scores, weights).mean() <= (1 + MIN_GAIN) * bar:
            weights, kept = without, others
    blend.ranker.mix = Weights.of(PARTS, weights[: len(PARTS)])
    blend.base = Weights.of(base, weights[len(PARTS) :])
    return joined if kept else alone


def _padded(scores: Examples, columns: int) -> Examples:
    return scores._replace(features=F.pad(scores.features, (0, columns)))


def _fitted(scores: list[Examples], base: list[str], kept: list[str]) -> Tensor:
    """The weights of all columns, with only the `kept` base models."""
    columns = [*range(len(PARTS)), *(len(PARTS) + base.index(name) for name in kept)]
    chosen = torch.eye(len(PARTS) + len(base))[columns]
    mixed = [each._replace(features=each.features @ chosen.T) for each in scores]
    prior = torch.tensor([RANKER_PRIOR, 0.0, *base_prior(kept).values()])
    strength = max(STRENGTH, STRENGTH_SHARE * sum(float(each.labels.sum()) for each in mixed))
    return softmax_weights(mixed, prior, strength) @ chosen


def _ndcg(scores: list[Examples], weights: Tensor) -> np.ndarray:
    lists = (each.best(each.features @ weights, 10) for each in scores)
    return np.concatenate([ndcg(each.hits.numpy(), each.clicked.numpy()) for each in lists])
