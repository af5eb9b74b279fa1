"""Which group of features lifts a candidate above a user's others. B: users, P: candidates."""

import math
import re
from enum import IntEnum

import torch
from torch import Tensor

from models.features.profile import Columns
from models.interests import shares_of
from models.ranking.ranker import Ranker

# Around the middle of the horizon, in logs of the user's own interval between clicks on the item.
DUE_FROM, LAPSED_FROM = -0.4, 1.0
TRENDING = 5
NEW_AGE, SETTLED_AGE = math.log1p(7), math.log1p(21)  # a horizon, and three


class Contribution(IntEnum):
    BASE_MODELS = 0  # also for every model that has no features
    AFTER = 1
    TOGETHER = 2
    EASE = 3
    LATELY = 4
    SIMILARITY = 5
    POPULARITY = 6
    DUE = 7
    NEW = 8
    PIN = 9


# The names of the features in each group that rests on a user's own items.
PERSONAL = {
    Contribution.AFTER: r"after_[^:]*",
    Contribution.TOGETHER: r"together_[^:]*",
    Contribution.EASE: r"ease_[^:]*",
    Contribution.LATELY: r"(now_|lately_|segments)[^:]*",
    Contribution.SIMILARITY: r"(content|values_)[^:]*|.*:(taste_\w+|distance)",
}


def top_contributions(
    ranker: Ranker, features: Tensor, columns: Columns, of_base: Tensor, mask: Tensor
) -> Tensor:
    """[B, P]: the group that adds most to the linear score. `of_base` is the base models' part.

    Every group also echoes popularity, so that part of each is credited to popularity. Popularity
    itself can only lead for the few candidates that trend most, or where no group adds anything.
    """

    def centred(values: Tensor) -> Tensor:  # [B, any, P]
        return (values - values @ shares_of(mask)[..., None]) * mask[:, None]

    names, patterns = ranker.names, [*PERSONAL.values(), ".*"]
    groups = torch.tensor([[bool(re.fullmatch(each, name)) for name in names] for each in patterns])
    sums = (groups * ranker.linear_weights()) @ features.mT
    personal = centred(torch.cat([of_base[:, None], sums[:, :-1]], dim=1))
    trend = centred(torch.from_numpy(columns["trend_14"])[:, None])
    personal -= (personal @ trend.mT) / (trend @ trend.mT).clamp(min=1e-6) * trend
    rest = centred(sums[:, -1:] + of_base[:, None])[:, 0] - personal.sum(dim=1)
    most, found = personal.max(dim=1)
    trends = trend[:, 0].masked_fill(~mask, -torch.inf)
    is_trending = trends >= trends.topk(min(TRENDING, trends.shape[1]), dim=1).values[:, -1:]
    found[(most <= 0) | ((rest > most) & is_trending)] = Contribution.POPULARITY

    age, is_new = (torch.from_numpy(columns[name]) for name in ("item_age", "is_new"))
    is_young = (age <= NEW_AGE) & (age.amax(dim=1, keepdim=True) > SETTLED_AGE)
    found[is_young | (is_new > 0)] = Contribution.NEW
    if "due" in columns:
        due, days = (torch.from_numpy(columns[name]) for name in ("due", "repeat_count"))
        found[(days > 0) & (due >= DUE_FROM) & (due < LAPSED_FROM)] = Contribution.DUE
    return found
