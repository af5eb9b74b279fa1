"""What a night is asked for: not a user's very next event, but what they take in the next days."""

import numpy as np

from models.data.histories import Histories, offsets_of, pair_keys


class NextDays:
    """For each event, the `wanted` events of the `days` that begin with its user's next visit."""

    def __init__(self, histories: Histories, wanted: np.ndarray, days: int) -> None:
        keys = pair_keys(histories.rows, -histories.days_back)
        self.events = np.append(np.flatnonzero(wanted), 0)  # the extra one stands for none
        wanted_keys, row_ends = keys[wanted], offsets_of(wanted)[histories.offsets[1:]]
        self.first = np.searchsorted(wanted_keys, keys, side="right")
        stop = np.searchsorted(wanted_keys, keys[self.events[self.first]] + days)
        self.counts = (stop - self.first).astype(np.int32)
        self.counts[self.first >= row_ends[histories.rows]] = 0

    def first_events(self) -> np.ndarray:
        return self.events[self.first]

    def draw(
        self, after: np.ndarray, otherwise: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        """For `share` of the events `after`, one of their next days' events if they have any."""
        counts = self.counts[after]
        drawn = self.events[self.first[after] + rng.integers(0, counts.clip(min=1))]
        return np.where((counts > 0) & (rng.random(after.shape) < share), drawn, otherwise)
