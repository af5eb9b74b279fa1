"""How a user behaves, whatever the candidate. B: users."""

import numpy as np

from models.counts.log import decayed
from models.data.histories import Histories

HALF_LIVES = (7, 30, 120)
ACTIVITY = (
    *("away", "tenure", "events", "visits", "last_visit", "again_share", "non_click_share"),
    *(f"visits_{half_life}" for half_life in HALF_LIVES),
)


def activity_of(histories: Histories, ages: np.ndarray) -> np.ndarray:
    """[B, ACTIVITY] for users who have an event. `ages` are the events'."""
    sizes, daily = histories.visit_sizes, histories.once_a_day
    first, last = histories.offsets[:-1], histories.offsets[1:] - 1

    def visits(half_life: float) -> np.ndarray:
        return np.bincount(histories.rows, decayed(ages, half_life) / sizes)

    features = [
        *np.log1p([ages[last], ages[first]]),
        *np.log([histories.lengths, visits(np.inf), sizes[last]]),
        daily.count(~daily.is_first) / daily.lengths,
        histories.count(~histories.clicked) / histories.lengths,
        *(np.log(visits(half_life) + 0.01) for half_life in HALF_LIVES),
    ]
    return np.stack(features, axis=1, dtype=np.float32)
