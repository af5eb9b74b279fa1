"""A candidate's popularity, and how its age suits the user. B: users, P: candidates."""

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories
from models.features.counts import Counts

HALF_LIVES = (2, 14, 365)  # in days
FAINT = 0.1  # keeps the logarithm of an item that nobody clicks any more finite
PRIOR_EVENTS = 5
HISTORY, HALF_LIFE_EVENTS = 50, 10
EMPTY_EVENTS = 2  # pull a short history's taste towards none


class Popularity(Counts):
    names = (*(f"trend_{days}" for days in HALF_LIVES), "click_share", "age_taste", "missed")
    trends: Tensor  # [items, HALF_LIVES]
    click_share: Tensor  # [items]
    age: Tensor  # [items] the log of one plus the mean age of its events, in days
    usual_age: Tensor

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("trends", torch.zeros(len(items), len(HALF_LIVES)))
        self.register_buffer("click_share", torch.zeros(len(items)))
        self.register_buffer("age", torch.zeros(len(items)))
        self.register_buffer("usual_age", torch.zeros(()))

    def count(self, histories: Histories) -> None:
        now, size, items = histories.times.max(), len(self.age), histories.items
        self.trends.copy_(log_trends(histories, size))
        self.click_share.copy_(torch.from_numpy(log_share(items, histories.clicked, size)))
        ages = np.bincount(items, (now - histories.times) / SECONDS_PER_DAY, size)
        age = np.log1p(ages / np.bincount(items, minlength=size).clip(min=1))
        self.age.copy_(torch.from_numpy(age))
        self.usual_age.fill_(age[items].mean())

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        histories, age = candidates.histories, self.age[candidates.items]
        own, weights = weighted_history(histories)
        leaning = ((self.age[own] - self.usual_age) * weights).sum(dim=1, keepdim=True)
        away = (now - histories.times[histories.offsets[1:] - 1]).clip(min=0) / SECONDS_PER_DAY
        # About the share of the item's events that came after the user's last visit.
        missed = 1 - torch.exp(-torch.from_numpy(away).float()[:, None] / age.exp())
        trends = self.trends[candidates.items].unbind(-1)
        return [
            *trends,
            self.click_share[candidates.items],
            leaning * (age - self.usual_age),
            missed,
        ]


def log_trends(histories: Histories, item_count: int) -> Tensor:
    """[items, HALF_LIVES]: the log of each item's users, decayed since their last click on it."""
    clicks = histories.clicks.latest
    days = (histories.times.max() - clicks.times) / SECONDS_PER_DAY
    users = [np.bincount(clicks.items, np.exp2(-days / h), item_count) for h in HALF_LIVES]
    return torch.from_numpy(np.log(FAINT + np.stack(users, axis=1))).float()


def weighted_history(histories: Histories) -> tuple[Tensor, Tensor]:
    """Each user's last items, and weights that favour the newest; both [B, HISTORY]."""
    items, weights = histories.fading(HISTORY, HALF_LIFE_EVENTS)
    weights /= weights.sum(axis=1, keepdims=True) + EMPTY_EVENTS
    return torch.from_numpy(items), torch.from_numpy(weights)


def log_share(items: np.ndarray, chosen: np.ndarray, item_count: int) -> np.ndarray:
    """The log of each item's share of `chosen` events over the usual share, smoothed."""
    if not chosen.any():
        return np.zeros(item_count)
    hits, events = np.bincount(items, chosen, item_count), np.bincount(items, None, item_count)
    return np.log((hits / chosen.mean() + PRIOR_EVENTS) / (events + PRIOR_EVENTS))
