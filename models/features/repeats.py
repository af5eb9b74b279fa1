"""How often and how lately a user has clicked a candidate. B: users, P: candidates."""

import numpy as np
import torch
from torch import Tensor, nn

from models.base import Candidates
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories, contains, pair_keys
from models.features.popularity import log_share

HALF_LIVES = (7, 30, 120)  # in days


class Repeats(nn.Module):
    """Every feature is 0 for an item that the user never clicked."""

    names = (
        "repeat",
        "repeat_count",
        "repeat_visits",
        "repeat_share",
        *(f"repeat_{days}" for days in HALF_LIVES),
    )
    share: Tensor  # [items] how much more often than others an item is clicked again

    def __init__(self, items: Entities) -> None:
        super().__init__()
        self.register_buffer("share", torch.zeros(len(items)))

    def count(self, histories: Histories) -> None:
        keys, _ = _occasions(histories.clicks)
        again = np.diff(keys, prepend=-1) == 0
        self.share.copy_(torch.from_numpy(log_share(keys & 0xFFFFFFFF, again, len(self.share))))

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        clicks, items = candidates.histories.clicks, candidates.items.numpy()
        keys, times = _occasions(clicks)
        pairs, pair_of = np.unique(keys, return_inverse=True)
        wanted = pair_keys(np.arange(len(items))[:, None], items)
        own = contains(pairs, wanted)
        positions = np.where(own, np.searchsorted(pairs, wanted), len(pairs))

        def total(weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(pair_of, weights, len(pairs) + 1)[positions]

        new_day = np.diff(clicks.times // SECONDS_PER_DAY, prepend=0) != 0
        visits = clicks.count(new_day | (np.diff(clicks.rows, prepend=-1) != 0))
        days = (now - times).clip(min=0) / SECONDS_PER_DAY
        features = [
            own,
            np.log(total().clip(min=1)),
            own * np.log(visits.clip(min=1))[:, None],
            own * self.share.numpy()[items],
            *(np.log1p(total(np.exp2(-days / half_life))) for half_life in HALF_LIVES),
        ]
        return [torch.from_numpy(each).float() for each in features]


def _occasions(clicks: Histories) -> tuple[np.ndarray, np.ndarray]:
    """Sorted (row, item) keys with their times, old to new; one day's clicks count once."""
    daily = clicks.once_a_day()
    keys = pair_keys(daily.rows, daily.items)
    order = np.argsort(keys, kind="stable")
    return keys[order], daily.times[order]
