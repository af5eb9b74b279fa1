"""An old target weighs little, so an epoch takes it only now and then, and it then weighs more."""

from typing import NamedTuple

import numpy as np

from models.data.histories import Histories
from models.data.next_days import NextDays

ALWAYS_FROM = 0.3  # of the newest event's weight


class Thinning(NamedTuple):
    own: np.ndarray  # for each event, the chance that an epoch takes it as a target
    ahead: np.ndarray  # the same of the targets that follow it

    @classmethod
    def of(
        cls, histories: Histories, half_life_days: float | None, next_days: NextDays | None
    ) -> "Thinning":
        weights = histories.recency_weights(half_life_days)
        own = (weights / weights.max(initial=1) / ALWAYS_FROM).clip(max=1)
        if next_days is None:
            return cls(own, own)
        return cls(own, np.maximum(own, own[next_days.first_events()] * (next_days.counts > 0)))


def drawn(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The positions that are taken, of which there is at least one."""
    if (chances >= 1).all():
        return np.arange(len(chances))
    ratios = rng.random(len(chances)) / chances
    return np.flatnonzero(ratios <= max(ratios.min(), 1))
