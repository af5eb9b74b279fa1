"""How often a candidate occurs together with a user's items. B: users, P: candidates.

The networks' scores mix taste with popularity as it was when they trained. These features hold
taste alone, so that they can be set beside today's trend.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from models.base import Candidates
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories
from models.features.counts import Counts, fading_clicks
from models.features.popularity import HALF_LIFE_EVENTS, log_trends, weighted_history

# Lifts are kept from the items with most users to the most trending ones, and are 0 for the rest.
COMMON_ITEMS, TRENDING_ITEMS = 4096, 256
LATELY_DAYS = 21
PRIOR_USERS = 5
USERS_AT_ONCE = 1 << 14


class Cooccurrence(Counts):
    names = ("together_ever", "together_lately")
    # [2, 1 + common, 1 + trending] the log of how much more often than by chance one item's users
    # interacted with the other: at any time, and lately. Index 0 stands for all other items.
    lifts: Tensor
    indexes: Tensor  # [2, items] each item's row and column in `lifts`

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        sizes = (1 + min(most, len(items)) for most in (COMMON_ITEMS, TRENDING_ITEMS))
        self.register_buffer("lifts", torch.zeros(2, *sizes))
        self.register_buffer("indexes", torch.zeros(2, len(items), dtype=torch.int64))

    def count(self, histories: Histories) -> None:
        ever, item_count = histories.distinct(), self.indexes.shape[1]
        users = torch.from_numpy(np.bincount(ever.items, minlength=item_count))
        keys, sizes = (users, log_trends(histories, item_count)[:, 1]), self.lifts.shape[1:]
        self.indexes.zero_()
        for indexes, key, size in zip(self.indexes, keys, sizes, strict=True):
            indexes[key.argsort(descending=True, stable=True)[: size - 1]] = torch.arange(1, size)
        lately = ever.where(ever.times > histories.times.max() - LATELY_DAYS * SECONDS_PER_DAY)
        for lifts, later in zip(self.lifts, (ever, lately), strict=True):
            lifts[1:, 1:] = self._log_lifts(ever, later)

    def _log_lifts(self, ever: Histories, later: Histories) -> Tensor:
        together = torch.zeros(self.lifts.shape[1:])
        for rows in np.array_split(np.arange(len(ever)), len(ever) // USERS_AT_ONCE + 1):
            left, right = ever.take(rows), later.take(rows)
            trending = torch.zeros(len(rows), together.shape[1])
            trending[right.rows, self.indexes[1, right.items]] = 1
            rows_of_items = self.indexes[0].numpy()[left.items]
            ones = np.ones(len(left.items), np.float32), rows_of_items, left.offsets
            common = sparse.csr_array(ones, (len(rows), len(together)))
            together += torch.from_numpy(common.T @ trending.numpy())
        together[self.indexes[0], self.indexes[1]] = 0  # an item with itself is a repeat
        together = together[1:, 1:]
        by_chance = together.sum(1, keepdim=True) * together.sum(0) / together.sum().clamp(min=1)
        return ((together + PRIOR_USERS) / (by_chance + PRIOR_USERS)).log()

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        own, weights = weighted_history(candidates.histories)
        rows, columns = self.indexes[0, own], self.indexes[1, candidates.items]
        return [
            F.embedding_bag(rows, lifts, mode="sum", per_sample_weights=weights).gather(1, columns)
            for lifts in self.lifts
        ]

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        own, weights = fading_clicks(clicks, HALF_LIFE_EVENTS)
        rows, columns = self.indexes[0, own][:, None], self.indexes[1, items][:, :, None]
        return self.lifts[:, rows, columns].sum(dim=0) * weights[:, None]
