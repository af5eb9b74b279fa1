"""How a user behaves, whatever the candidate. B: users."""

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates
from models.data.histories import Histories
from models.features.counts import Counts

HALF_LIVES = (7, 30, 120)


class Activity(Counts):
    names = (
        *("away", "tenure", "events", "visits", "last_visit", "again_share", "non_click_share"),
        *(f"visits_{half_life}" for half_life in HALF_LIVES),
    )

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        return list(self.of(candidates.histories, now).split(1, dim=1))

    def of(self, histories: Histories, now: int) -> Tensor:
        """[B, names] for users who have an event."""
        ages, sizes = self.ages(histories.times, now), np.bincount(histories.visits)
        first, last = histories.offsets[:-1], histories.offsets[1:] - 1
        daily = histories.once_a_day

        def visits(half_life: float) -> np.ndarray:
            return np.bincount(histories.rows, np.exp2(-ages / half_life) / sizes[histories.visits])

        features = [
            *np.log1p([ages[last], ages[first]]),
            *np.log([histories.lengths, visits(np.inf), sizes[histories.visits[last]]]),
            daily.count(~daily.is_first) / daily.lengths,
            histories.count(~histories.clicked) / histories.lengths,
            *(np.log(visits(half_life) + 0.01) for half_life in HALF_LIVES),
        ]
        return torch.from_numpy(np.stack(features, axis=1)).float()
