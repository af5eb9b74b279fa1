"""How an item is trending, and what that means to a user. B: users, P: items in the pool."""

import numpy as np
import torch
from torch import Tensor, nn

from models.base import Pool
from models.blend.tastes import weighted_history
from models.data.histories import SECONDS_PER_DAY, Histories, pair_keys

HALF_LIVES = (2, 14, 365)  # in days
FAINT = 0.1  # keeps the logarithm of an item that nobody clicks any more finite
PRIOR_EVENTS = 5


class Trends(nn.Module):
    names = (*(f"trend_{days}" for days in HALF_LIVES), "click_share", "age_taste", "missed")
    trends: Tensor  # [items, HALF_LIVES] the log of the users who clicked, the recent ones most
    click_share: Tensor  # [items]
    age: Tensor  # [items] the log of one plus the mean age of its events, in days
    usual_age: Tensor

    def __init__(self, item_count: int) -> None:
        super().__init__()
        self.register_buffer("trends", torch.zeros(item_count, len(HALF_LIVES)))
        self.register_buffer("click_share", torch.zeros(item_count))
        self.register_buffer("age", torch.zeros(item_count))
        self.register_buffer("usual_age", torch.zeros(()))

    def count(self, histories: Histories) -> None:
        now, size, clicks = histories.times.max(), len(self.age), histories.clicks
        latest = -1 - np.unique(pair_keys(clicks.rows, clicks.items)[::-1], return_index=True)[1]
        days = (now - clicks.times[latest]) / SECONDS_PER_DAY
        users = [np.bincount(clicks.items[latest], np.exp2(-days / h), size) for h in HALF_LIVES]
        self.trends.copy_(torch.from_numpy(np.log(FAINT + np.stack(users, axis=1))))
        items = histories.items
        self.click_share.copy_(torch.from_numpy(log_share(items, histories.clicked, size)))
        ages = np.bincount(items, (now - histories.times) / SECONDS_PER_DAY, size)
        age = np.log1p(ages / np.bincount(items, minlength=size).clip(min=1))
        self.age.copy_(torch.from_numpy(age))
        self.usual_age.fill_(age[items].mean())

    def forward(self, pool: Pool, now: int) -> list[Tensor]:
        histories, age = pool.histories, self.age[pool.items]
        own, weights = weighted_history(histories)
        leaning = ((self.age[own] - self.usual_age) * weights).sum(dim=1, keepdim=True)
        away = (now - histories.times[histories.offsets[1:] - 1]).clip(min=0) / SECONDS_PER_DAY
        # About the share of the item's events that came after the user's last visit.
        missed = 1 - torch.exp(-torch.from_numpy(away).float()[:, None] / age.exp())
        trends = self.trends[pool.items].unbind(-1)
        return [*trends, self.click_share[pool.items], leaning * (age - self.usual_age), missed]


def log_share(items: np.ndarray, chosen: np.ndarray, item_count: int) -> np.ndarray:
    """The log of each item's share of `chosen` events over the usual share, smoothed."""
    if not chosen.any():
        return np.zeros(item_count)
    hits, events = np.bincount(items, chosen, item_count), np.bincount(items, None, item_count)
    return np.log((hits / chosen.mean() + PRIOR_EVENTS) / (events + PRIOR_EVENTS))
