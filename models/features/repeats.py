"""How often and how lately a user has clicked a candidate. B: users, P: candidates."""

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories, contains, pair_keys
from models.features.counts import Counts
from models.features.popularity import log_share

HALF_LIVES = (7, 30, 120)  # in days


class OwnItems:
    """Events grouped into pairs of a user and an item, which are sorted by both."""

    def __init__(self, events: Histories) -> None:
        self.events, self.order = events, events.by_item
        self.opens = events.is_first[self.order]
        self.pair = np.cumsum(self.opens) - 1  # of each event in `order`
        self.last = self.order[np.roll(self.opens, -1)]  # each pair's latest event

    def total(self, weights: np.ndarray | None = None) -> np.ndarray:
        """For each pair, the sum of its events' weights, or their count."""
        return np.bincount(
            self.pair, None if weights is None else weights[self.order], len(self.last)
        )

    def at(self, items: Tensor, columns: list[np.ndarray]) -> list[Tensor]:
        """Values by pair as values [B, P] by candidate; 0 where the two make no pair."""
        keys = pair_keys(self.events.rows[self.last], self.events.items[self.last])
        wanted = pair_keys(np.arange(len(items))[:, None], items.numpy())
        pairs = np.where(contains(keys, wanted), np.searchsorted(keys, wanted), len(keys))
        return [torch.from_numpy(np.append(each, 0).astype(np.float32)[pairs]) for each in columns]


class Repeats(Counts):
    """Every feature is 0 for an item that the user never clicked."""

    names = (
        "repeat",
        "repeat_count",
        "repeat_visits",
        "repeat_share",
        *(f"repeat_{days}" for days in HALF_LIVES),
    )
    share: Tensor  # [items] how much more often than others an item is clicked again

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("share", torch.zeros(len(items)))

    def count(self, histories: Histories) -> None:
        daily = histories.clicks.once_a_day
        self.share.copy_(torch.from_numpy(log_share(daily.items, ~daily.is_first, self.item_count)))

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        own = OwnItems(daily := candidates.histories.clicks.once_a_day)
        visits = daily.count(np.diff(daily.visits, prepend=-1) != 0)
        days = (now - daily.times).clip(min=0) / SECONDS_PER_DAY
        features = [
            np.ones(len(own.last)),
            np.log(own.total()),
            np.log(visits[daily.rows[own.last]]),
            self.share.numpy()[daily.items[own.last]],
            *(np.log1p(own.total(np.exp2(-days / half_life))) for half_life in HALF_LIVES),
        ]
        return own.at(candidates.items, features)
