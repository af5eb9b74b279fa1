"""How an item's demand moves, and among whom. B: users, P: candidates.

Shares and rates, not counts, so that what the ranker learns in one week holds in a busier one.
"""

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, Plane
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories
from models.features.counts import ACTIVE_ITEMS, Counts
from models.features.popularity import FAINT, weighted_history

HALF_LIVES = (1, 2, 4, 10, 30, 120)
MOMENT = 0.15  # the half-life of the very latest demand: half an hour for a horizon of one day
RATE_HALF_LIVES = (3, 20)
SOURCES = {"trend_moment": "share_moment", "trend_now": "first_rate_3", "trend_lately": "share_30"}
BY_ITEM = (
    *(f"share_{h}" for h in HALF_LIVES),
    *(f"rise_{h}" for h in HALF_LIVES[:-2]),
    *(f"{kind}_{h}" for h in RATE_HALF_LIVES for kind in ("regulars", "first_rate", "repeat_rate")),
    *("share_moment", "week_share", "week_rise", "item_age", "item_idle", "audience"),
)


class Trends(Counts):
    names = (
        *BY_ITEM,
        "audience_gap",
        "mainstream",
        "mainstream_fit",
        "early",
        "early_fit",
        "new_to_user",
    )
    table: Tensor  # [items, BY_ITEM]

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("table", torch.zeros(len(items), len(BY_ITEM)))

    def count(self, histories: Histories) -> None:
        now, clicks = histories.times.max(), histories.clicks.once_a_day
        ages = self.ages(clicks.times, now)
        found = {f"share_{h}": self._log_share(clicks, np.exp2(-ages / h)) for h in HALF_LIVES}
        for short, long in zip(HALF_LIVES, HALF_LIVES[2:], strict=False):
            found[f"rise_{short}"] = found[f"share_{short}"] - found[f"share_{long}"]
        for half_life in RATE_HALF_LIVES:
            rates = self._rates(histories, clicks, np.exp2(-ages / half_life))
            found |= {f"{name}_{half_life}": each for name, each in rates.items()}
        found["share_moment"] = self._log_share(clicks, np.exp2(-ages / MOMENT))
        found["week_share"] = self._log_share(clicks, ages < 7)
        found["week_rise"] = found["week_share"] - self._log_share(clicks, ages // 7 == 1)
        event_ages = self.ages(histories.times, now)
        oldest, newest = np.zeros(self.item_count, "f4"), np.full(self.item_count, event_ages.max())
        np.maximum.at(oldest, histories.items, event_ages)
        np.minimum.at(newest, histories.items, event_ages)
        found["item_age"], found["item_idle"] = np.log1p(oldest), np.log1p(newest)
        weights, sizes = np.exp2(-ages / 20), np.log(histories.lengths[clicks.rows])
        usual = (weights * sizes).sum() / max(weights.sum(), 1e-20)
        found["audience"] = (self._sum(clicks, weights * sizes) + usual) / (
            self._sum(clicks, weights) + 1
        )
        self.table.copy_(torch.from_numpy(np.stack([found[name] for name in BY_ITEM], axis=1)))

    def _sum(self, events: Histories, weights: np.ndarray) -> np.ndarray:
        return np.bincount(events.items, weights, self.item_count)

    def _log_share(self, clicks: Histories, weights: np.ndarray) -> np.ndarray:
        return np.log((self._sum(clicks, weights) + FAINT) / (weights.sum() + 1))

    def _rates(
        self, histories: Histories, clicks: Histories, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Demand among users who came back; and by visit, of those new to the item and the rest."""
        is_back = (
            clicks.times - histories.times[histories.offsets[clicks.rows]] > SECONDS_PER_DAY / 2
        )
        # A large basket counts for less than its lines, as every user counts once in a metric.
        sizes = np.bincount(clicks.visits)[clicks.visits]
        visits = np.bincount(clicks.rows, weights / sizes, len(clicks))
        weights, first = weights / np.sqrt(sizes), clicks.is_first
        owners = self._sum(clicks, visits[clicks.rows] * first) - self._sum(
            clicks, weights / np.sqrt(sizes) * first
        )
        others = (visits.sum() - owners).clip(min=0)
        again = self._sum(clicks, weights * ~first)
        usual = (again.sum() + FAINT) / (owners.sum() + 1)
        return {
            "regulars": self._log_share(clicks, weights * is_back),
            "first_rate": np.log((self._sum(clicks, weights * first) + FAINT) / (others + 1)),
            "repeat_rate": np.log((again + 1) / (owners.clip(min=0) * usual + 1)),
        }

    def _column(self, name: str) -> Tensor:
        return self.table[:, BY_ITEM.index(name)]

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        planes = {}
        for name, column in SOURCES.items():
            scores, items = self._column(column).sort(descending=True, stable=True)
            most = ACTIVE_ITEMS // 8
            planes[name] = Plane(items[:most], scores[:most].exp().expand(len(histories), -1))
        return planes

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        histories, items = candidates.histories, candidates.items
        own, weights = weighted_history(histories)
        weights = weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-6)
        share, age = self._column("share_30"), self._column("item_age")
        mainstream = (share[own] * weights).sum(dim=1, keepdim=True)
        # How old the user's items were when they took them.
        then = np.expm1(age.numpy()[histories.items]) - self.ages(histories.times, now)
        sums = np.bincount(histories.rows, np.log1p(then.clip(min=0)), len(histories))
        early = torch.from_numpy(sums / histories.lengths.clip(min=1)).float()[:, None]
        size = torch.from_numpy(np.log(histories.lengths.clip(min=1))).float()[:, None]
        away = torch.from_numpy(np.log1p(self.ages(histories.last_times, now)))[:, None]
        return [
            *self.table[items].unbind(-1),
            (self._column("audience")[items] - size).abs(),
            mainstream,
            (share[items] - mainstream).abs(),
            early,
            (age[items] - early).abs(),
            (away - age[items]).tanh(),
        ]
