"""Which evidence lifts a candidate above a user's others. B: users, P: candidates."""

import math
from enum import IntEnum

import torch
from torch import Tensor

from models.features.likeness import Likeness
from models.interests import shares_of
from models.ranking.config import MEMBERS
from models.ranking.ranker import COUNT_FEATURES, Blend

# Around the middle of the horizon, in logs of the user's own gap between clicks on the item.
DUE_FROM, LAPSED_FROM = -0.4, 1.0
NEW_AGE, SETTLED_AGE = math.log1p(7), math.log1p(21)  # a horizon, and three


class Carrier(IntEnum):
    NETWORKS = 0  # also for every model but the blend
    COOCCURRENCE = 1
    SUCCESSORS = 2
    EASE = 3
    NEIGHBOURS = 4
    LIKENESS = 5
    POPULARITY = 6
    DUE = 7
    NEW = 8
    PIN = 9


# The count features of each carrier that rests on a user's own items; the first names them.
COUNTS = {
    Carrier.COOCCURRENCE: ("cooccurrence",),
    Carrier.SUCCESSORS: ("successors",),
    Carrier.EASE: ("ease",),
    Carrier.NEIGHBOURS: ("neighbours",),
    Carrier.LIKENESS: ("likeness", "content"),
}
PERSONAL = [
    MEMBERS[:2],
    *([name for key in keys for name in COUNT_FEATURES[key].names] for keys in COUNTS.values()),
]


def carriers_of(blend: Blend, features: Tensor, items: Tensor, mask: Tensor) -> Tensor:
    """[B, P]: the group of features that adds most to the blend's linear score.

    Every group also echoes popularity, so that part of each is credited to popularity.
    """

    def column(name: str) -> Tensor:
        return features[..., blend.names.index(name)]

    def centred(values: Tensor) -> Tensor:
        return (values - shares_of(mask)[:, None] @ values) * mask[..., None]

    weights = blend.weights.vector() + blend.ranker.mix.sum() * blend.ranker.linear.vector()
    groups = torch.tensor([[name in each for each in PERSONAL] for name in blend.names])
    parts = centred(features @ (groups * weights[:, None]))
    trend = centred(column("trend_14")[..., None])
    parts = parts - trend @ (trend.mT @ parts / (trend.mT @ trend).clamp(min=1e-6))
    rest = centred(features @ weights[:, None]) - parts.sum(dim=2, keepdim=True)
    found = torch.cat([parts, rest], dim=2).argmax(dim=2)
    found[parts.amax(dim=2) <= 0] = Carrier.POPULARITY
    likeness, age, due = blend.counts["likeness"], column("item_age"), column("due")
    assert isinstance(likeness, Likeness)
    is_young = (age <= NEW_AGE) & (age.amax(dim=1, keepdim=True) > SETTLED_AGE)
    found[is_young | (items >= likeness.counted)] = Carrier.NEW
    found[(column("repeat_count") > 0) & (due >= DUE_FROM) & (due < LAPSED_FROM)] = Carrier.DUE
    return found
