"""The events that are counted, and how old each one is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.counts.sparse import SparseRows
from models.data.histories import SECONDS_PER_DAY, Histories

# What a counter gives: arrays, and tables that have a short list of items in each row.
Counted = dict[str, np.ndarray | SparseRows]
ITEM = "item."  # before the name of an array [items] that is a feature as it stands


def ages_of(times: np.ndarray, now: np.ndarray | int, horizon_days: int) -> np.ndarray:
    """In days for a horizon of a week. All half-lives thus shrink or grow with the horizon."""
    return (now - times).clip(min=0).astype(np.float32) / (horizon_days * SECONDS_PER_DAY / 7)


def decayed(ages: np.ndarray, half_life: float) -> np.ndarray:
    # Numbers near the smallest float32 are many times slower to work with.
    return np.exp2(np.maximum(ages * (-1 / half_life), -40))


@dataclass(frozen=True)
class Log:
    histories: Histories
    item_count: int
    horizon_days: int

    @cached_property
    def now(self) -> int:
        return int(self.histories.times.max(initial=0))

    @cached_property
    def daily(self) -> Histories:
        """Each user's last click on each item and day."""
        return self.histories.uncached().clicks.once_a_day

    @cached_property
    def latest(self) -> Histories:
        """Each user's last click on each item."""
        return self.daily.latest

    @cached_property
    def item_ages(self) -> np.ndarray:
        """The age of each item's first event; 0 for an item with none."""
        oldest = np.zeros(self.item_count, np.float32)
        np.maximum.at(oldest, self.histories.items, self.ages(self.histories))
        return oldest

    @cached_property
    def is_new(self) -> np.ndarray:
        """Whether each item is without an event."""
        return np.bincount(self.histories.items, minlength=self.item_count) == 0

    def ages(self, events: Histories) -> np.ndarray:
        return ages_of(events.times, self.now, self.horizon_days)

    def by_item(self, events: Histories, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(events.items, weights, self.item_count)

    def users(self, half_life: float) -> np.ndarray:
        """For each item, the users who clicked it, each decayed since their last click on it."""
        return self.by_item(self.latest, decayed(self.ages(self.latest), half_life))

    def most_active(self, count: int) -> np.ndarray:
        """The items with most users, among whom the recent ones count more."""
        users = self.users(30) + 0.02 * self.by_item(self.latest)
        return np.argsort(-users, kind="stable")[: min(count, np.count_nonzero(users))]
