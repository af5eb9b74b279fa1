"""The events that are counted, and how old each one is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.counts.sparse import SparseRows
from models.data.histories import SECONDS_PER_DAY, Histories

# What a counter gives: arrays, and tables that have a short list of items in each row.
Counted = dict[str, np.ndarray | SparseRows]
ITEM = "item."  # before the name of an array [items] that is a feature as it stands
# A part keeps this many times a table's width, as an item may be among the best only in the sum.
SLACK = 3
HORIZON = 7  # in the unit of all ages


def ages_of(times: np.ndarray, now: np.ndarray | int, horizon_days: int) -> np.ndarray:
    """In days for a horizon of a week. All half-lives thus shrink or grow with the horizon."""
    return (now - times).clip(min=0).astype(np.float32) / (horizon_days * SECONDS_PER_DAY / HORIZON)


def decayed(ages: np.ndarray, half_life: float) -> np.ndarray:
    # Numbers near the smallest float32 are many times slower to work with.
    return np.exp2(np.maximum(ages * (-1 / half_life), -40))


@dataclass(frozen=True)
class Log:
    """One of `parts` sets of users, each with their whole history."""

    histories: Histories
    item_count: int
    horizon_days: int
    now: int  # the time of the last event of all parts
    parts: int = 1

    @cached_property
    def daily(self) -> Histories:
        """Each user's last click on each item and day."""
        return self.histories.uncached().clicks.once_a_day

    @cached_property
    def latest(self) -> Histories:
        """Each user's last click on each item."""
        return self.daily.latest

    @property
    def slack(self) -> int:
        return SLACK if self.parts > 1 else 1

    def ages(self, events: Histories) -> np.ndarray:
        return ages_of(events.times, self.now, self.horizon_days)

    def by_item(self, events: Histories, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(events.items, weights, self.item_count)
