"""Popularity as an offset to a network's logits, so that its weights are left to learn taste.

In training the offset is that of the target's day, and in scoring it is tonight's.
"""

import numpy as np
import torch
from torch import Tensor, nn

from models.data.histories import SECONDS_PER_DAY, Histories

HALF_LIVES = (3 / 7, 30 / 7)  # in horizons
FAINT = 0.1  # keeps the logarithm of an item that nobody clicks finite
MAX_CELLS, MIN_PERIODS = 1 << 25, 16


class Trend(nn.Module):
    tonight: Tensor  # [items]
    by_period: Tensor  # [periods, items] from the clicks before each period; the latest is first

    def __init__(self, item_count: int, weight: float, horizon_days: int) -> None:
        super().__init__()
        self.weight = weight
        self.half_lives = np.array(HALF_LIVES)[:, None] * horizon_days * SECONDS_PER_DAY
        self.register_buffer("tonight", torch.zeros(item_count))
        self.register_buffer("by_period", torch.zeros(0, item_count), persistent=False)
        self.starts = np.zeros(0, np.int64)

    def count(self, histories: Histories, for_training: bool) -> None:
        """A period is a day. Where the table would grow too large, older periods are longer."""
        item_count, now = len(self.tonight), int(histories.times.max())
        clicks = histories.clicks.once_a_day
        days = np.unique(histories.days_back)
        if len(days) > (most := max(MAX_CELLS // item_count, MIN_PERIODS)):
            days = days[np.unique(np.geomspace(1, len(days), most).round().astype(int)) - 1]
        self.starts = now - (days + 1) * SECONDS_PER_DAY if for_training else days[:0]
        order = np.argsort(clicks.times, kind="stable")
        items, times = clicks.items[order], clicks.times[order]
        counts, counted, then = np.zeros((len(self.half_lives), item_count)), 0, -np.inf
        offsets = []
        for until in (*self.starts[::-1], now):
            new = slice(counted, counted := int(np.searchsorted(times, until, side="right")))
            counts *= np.exp2((then - until) / self.half_lives)
            for each, decayed in zip(
                counts, np.exp2((times[new] - until) / self.half_lives), strict=True
            ):
                each += np.bincount(items[new], decayed, item_count)
            offsets.append(self.weight * torch.from_numpy(counts + FAINT).float().log().mean(dim=0))
            then = until
        self.tonight.copy_(offsets.pop())
        self.by_period = torch.stack(offsets[::-1]) if offsets else torch.zeros(0, item_count)
        self.by_period = self.by_period.to(self.tonight.device)

    def periods(self, times: np.ndarray) -> np.ndarray:
        """The row of `by_period` that holds nothing from these times on."""
        return np.searchsorted(-self.starts, -times, side="right")

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[periods, count] items, each with the chance that its period's offsets give it."""
        cumulative = self.by_period.softmax(dim=1).cumsum_(dim=1)[:, :-1].cpu().contiguous()
        points = torch.from_numpy(rng.random((len(cumulative), count), np.float32))
        return torch.searchsorted(cumulative, points).numpy()
