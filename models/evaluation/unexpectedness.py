"""Unexpectedness in one frozen space, so that no model wins by stretching its own."""

import numpy as np
import torch

from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.interests import HISTORY, item_space, modes, unexpectedness
from models.parallel import in_threads

USERS_AT_ONCE = 256


class UnexpectednessSpace:
    """The space of the training clicks."""

    def __init__(self, training: Histories, item_count: int) -> None:
        self.vectors = item_space(training, item_count)

    def distances(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        """From each user's interests to `items` [users, any]; NaN for padding, or with no click."""
        own, mask = histories.clicks.padded(HISTORY)
        found, rows = np.full(items.shape, np.nan), np.flatnonzero(mask.any(axis=1))

        def measure(some: np.ndarray) -> None:
            clicked = torch.from_numpy(mask[some])
            centres = modes(self.vectors[own[some]], clicked)
            found[some] = unexpectedness(self.vectors[items[some]], centres, clicked).numpy()

        in_threads(
            measure, [rows[n : n + USERS_AT_ONCE] for n in range(0, len(rows), USERS_AT_ONCE)]
        )
        return np.where(items == UNKNOWN, np.nan, found)
