"""Which items one list may hold for each user of a batch. B: users, P: candidates."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN


class Eligibility(NamedTuple):
    permitted: np.ndarray  # [items]
    excluded: list[Histories]  # such as the seen items
    only: Histories | None = None
    excludes_seen: bool = False

    def of(self, items: np.ndarray) -> np.ndarray:  # [B, P] -> [B, P]
        rows, found = np.arange(len(items))[:, None], (items != UNKNOWN) & self.permitted[items]
        for events in self.excluded:
            found &= ~events.has(rows, items)
        return found if self.only is None else found & self.only.has(rows, items)

    def take(self, rows: np.ndarray) -> "Eligibility":
        only = None if self.only is None else self.only.take(rows)
        return self._replace(excluded=[events.take(rows) for events in self.excluded], only=only)

    def masked(self, scores: Tensor) -> Tensor:
        """A copy of `scores` [B, items], with -inf for the items that are not eligible."""
        assert self.only is None, "Those items are few, and are scored by themselves."
        kept = scores.clone()
        kept[:, np.flatnonzero(~self.permitted)] = -torch.inf
        for events in self.excluded:
            kept[events.rows, events.items] = -torch.inf
        return kept
