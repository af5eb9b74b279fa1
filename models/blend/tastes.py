"""How an item goes with a user's history, by counting. B: users, P: items in the pool.

The networks' scores mix taste with popularity as it was when they trained. These hold taste alone,
so that they can be set beside today's trend.
"""

import numpy as np
import torch
from torch import Tensor, nn

from models.base import Pool
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories
from models.layers import FeatureRows

HISTORY, HALF_LIFE_EVENTS = 50, 10
EMPTY_EVENTS = 2  # pull a short history's taste towards none
# Lifts are kept from the most met items to the most trending ones, and are 0 for the rest.
COMMON_ITEMS, TRENDING_ITEMS = 4096, 256
LATELY_DAYS = 21
PRIOR_USERS = 5
USERS_AT_ONCE = 1 << 14


def weighted_history(histories: Histories) -> tuple[Tensor, Tensor]:
    """The last items that each user met, and weights that favour the newest; both [B, H]."""
    items, weights = histories.fading(HISTORY, HALF_LIFE_EVENTS)
    weights /= weights.sum(axis=1, keepdims=True) + EMPTY_EVENTS
    return torch.from_numpy(items), torch.from_numpy(weights)


class Tastes(nn.Module):
    names = ("together_ever", "together_lately", "feature_taste")
    # [2, 1 + common, 1 + trending] the log of how much more often than by chance the users who
    # met one item also met the other: at any time, and lately. Place 0 stands for all other items.
    lifts: Tensor
    places: Tensor  # [2, items] each item's row and column in `lifts`
    mean_features: Tensor  # [tokens]
    lengths: Tensor  # [items] of each item's features less the mean

    def __init__(self, items: Entities) -> None:
        super().__init__()
        self.features = FeatureRows(items.features)
        sizes = (1 + min(most, len(items)) for most in (COMMON_ITEMS, TRENDING_ITEMS))
        self.register_buffer("lifts", torch.zeros(2, *sizes))
        self.register_buffer("places", torch.zeros(2, len(items), dtype=torch.int64))
        self.register_buffer("mean_features", torch.zeros(self.features.width))
        self.register_buffer("lengths", torch.ones(len(items)))

    def count(self, histories: Histories, trend: Tensor) -> None:
        met = histories.distinct()
        users = torch.from_numpy(np.bincount(met.items, minlength=len(trend))).float()
        self.places.zero_()
        sizes = self.lifts.shape[1:]
        for places, key, size in zip(self.places, (users, trend), sizes, strict=True):
            places[key.argsort(descending=True, stable=True)[: size - 1]] = torch.arange(1, size)
        lately = met.times > histories.times.max() - LATELY_DAYS * SECONDS_PER_DAY
        for lifts, later in zip(self.lifts, (met, met.where(lately)), strict=True):
            lifts[1:, 1:] = self._log_lifts(met, later)
        everything = torch.arange(len(users))[None]
        self.mean_features.copy_(self._feature_sums(everything, users[None] / users.sum())[0])
        squares = self.features.values.square().sum(dim=1) + self.mean_features.square().sum()
        squares -= 2 * self._feature_products(self.mean_features[None], everything)[0]
        self.lengths.copy_(squares.clamp(min=1e-2).sqrt())

    def _log_lifts(self, met: Histories, later: Histories) -> Tensor:
        together = torch.zeros(self.lifts.shape[1:])
        for rows in np.array_split(np.arange(len(met)), len(met) // USERS_AT_ONCE + 1):
            left, right = met.take(rows), later.take(rows)
            trending = torch.zeros(len(rows), together.shape[1])
            trending[right.rows, self.places[1, right.items]] = 1
            pairs = torch.stack([self.places[0, left.items], torch.from_numpy(left.rows)])
            size = len(together), len(rows)
            common = torch.sparse_coo_tensor(
                pairs, torch.ones(len(left.items)), size, check_invariants=False
            )
            together += common @ trending
        # That an item goes with itself is the repeat signals' to say.
        together[self.places[0], self.places[1]] = 0
        together = together[1:, 1:]
        by_chance = together.sum(1, keepdim=True) * together.sum(0) / together.sum().clamp(min=1)
        return ((together + PRIOR_USERS) / (by_chance + PRIOR_USERS)).log()

    def _feature_sums(self, items: Tensor, weights: Tensor) -> Tensor:  # -> [B, tokens]
        tokens, values = self.features.tokens[items], self.features.values[items]
        sums = torch.zeros(len(items), self.features.width)
        return sums.scatter_add_(1, tokens.flatten(1), (values * weights[..., None]).flatten(1))

    def _feature_products(self, profiles: Tensor, items: Tensor) -> Tensor:  # -> [B, P]
        tokens = self.features.tokens[items]
        picked = profiles.gather(1, tokens.flatten(1)).view(tokens.shape)
        return (picked * self.features.values[items]).sum(dim=-1)

    def forward(self, pool: Pool, now: int) -> list[Tensor]:
        own, weights = weighted_history(pool.histories)
        rows, columns = self.places[0, own], self.places[1, pool.items]
        together = [
            nn.functional.embedding_bag(rows, lifts, mode="sum", per_sample_weights=weights)
            for lifts in self.lifts
        ]
        # The mean cosine of centred features, without ever making them dense.
        weights = weights / self.lengths[own]
        profiles = self._feature_sums(own, weights) - weights.sum(1, True) * self.mean_features
        products = self._feature_products(profiles, pool.items)
        cosines = products - profiles @ self.mean_features[:, None]
        return [*(each.gather(1, columns) for each in together), cosines / self.lengths[pool.items]]
