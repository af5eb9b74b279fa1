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

    def of(self, items: np.ndarray) -> np.ndarray:  # [B, P] -> [B, P]
        rows, found = np.arange(len(items))[:, None], (items != UNKNOWN) & self.permitted[items]
        for events in self.excluded:
            found &= ~events.has(rows, items)
        return found if self.only is None else found & self.only.has(rows, items)

    def masked(self, scores: Tensor, columns: np.ndarray, fill: float) -> Tensor:
        """A copy of `scores` [B, columns], with `fill` for the items that are not eligible."""
        place = np.full(len(self.permitted), UNKNOWN)
        place[columns] = np.arange(len(columns))

        def cells(events: Histories) -> tuple[np.ndarray, np.ndarray]:
            inside = place[events.items] != UNKNOWN
            return events.rows[inside], place[events.items[inside]]

        if self.only is None:
            kept = scores.clone()
        else:
            kept, at = torch.full_like(scores, fill), cells(self.only)
            kept[at] = scores[at]
        kept[:, np.flatnonzero(~self.permitted[columns])] = fill
        for events in self.excluded:
            kept[cells(events)] = fill
        return kept
