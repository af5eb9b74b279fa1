"""Sums by item, which the parts of a log add up to before any table is counted."""

from functools import cached_property

import numpy as np

from models.counts.log import Log, decayed

Sums = dict[str, np.ndarray]
HIGHEST = "highest."  # before the name of an array whose parts join by their maximum
USER_HALF_LIVES = (2, 7, 14, 30, 60, 365)


def sum_users(log: Log) -> Sums:
    histories, ages = log.histories, log.ages(log.histories)
    first, last = np.zeros(log.item_count, np.float32), np.full(log.item_count, -np.inf, "f4")
    np.maximum.at(first, histories.items, ages)
    np.maximum.at(last, histories.items, -ages)
    sums = {f"{HIGHEST}age": first, f"{HIGHEST}recency": last, "ages": log.by_item(histories, ages)}
    sums |= {"events": log.by_item(histories), "users": log.by_item(log.latest)}
    ages = log.ages(log.latest)
    return sums | {f"users_{h}": log.by_item(log.latest, decayed(ages, h)) for h in USER_HALF_LIVES}


class Totals(Sums):
    """The sums of the whole log."""

    @cached_property
    def is_new(self) -> np.ndarray:
        """Whether each item is without an event."""
        return self["events"] == 0

    @property
    def item_ages(self) -> np.ndarray:
        """The age of each item's first event; 0 for an item with none."""
        return self[f"{HIGHEST}age"]

    @property
    def idle(self) -> np.ndarray:
        """Likewise of its last."""
        return np.where(self.is_new, 0, -self[f"{HIGHEST}recency"])

    def users(self, half_life: int) -> np.ndarray:
        """For each item, the users who clicked it, each decayed since their last click on it."""
        return self[f"users_{half_life}"]

    def most_active(self, count: int) -> np.ndarray:
        """The items with most users, among whom the recent ones count more."""
        users = self.users(30) + 0.02 * self["users"]
        return np.argsort(-users, kind="stable")[: min(count, np.count_nonzero(users))]
