"""How regularly a user takes an item, and whether it is due. B: users, P: candidates."""

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, Plane
from models.data.dataset import Entities
from models.data.histories import Histories, padded_ranges
from models.features.counts import Counts
from models.features.repeats import OwnItems

HALF_LIVES = (2, 8, 32)  # in the user's visits
PRIOR_GAPS = 1
PLANE_ITEMS = 400


class Pace(Counts):
    """Every feature is 0 for an item that the user never clicked."""

    names = (
        *(f"visit_share_{half_life}" for half_life in HALF_LIVES),
        *("since", "visits_since", "share_since_first", "gap", "last_gap", "due", "off_pace"),
        *("rate_30", "own_events", "own_events_7", "own_weight", "last_weight", "own_rank"),
    )
    gap: Tensor  # [items] the mean log of the time between one user's clicks on it

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("gap", torch.zeros(len(items)))

    def count(self, histories: Histories) -> None:
        own = OwnItems(histories.clicks.once_a_day)
        gaps, again = self._log_gaps(own), ~own.opens
        items, usual = own.events.items[own.order][again], gaps.sum() / max(again.sum(), 1)
        sums, counts = (np.bincount(items, w, self.item_count) for w in (gaps[again], None))
        self.gap.copy_(torch.from_numpy((sums + 3 * usual) / (counts + 3)))

    def _log_gaps(self, own: OwnItems) -> np.ndarray:
        """For each click in `own.order`, the time since the one before it; 0 for a first."""
        times = own.events.times[own.order]
        return np.log1p(self.ages(np.roll(times, 1), times)) * ~own.opens

    @staticmethod
    def _visit_share(own: OwnItems, half_life: float) -> np.ndarray:
        """For each own item, the share of the user's visits that held it; later ones count more."""
        daily, fade = own.events, 2 ** (-1 / half_life)
        last = daily.visits[daily.offsets[1:][daily.rows] - 1]
        visits = (last - daily.visits[daily.offsets[daily.rows]] + 1)[own.last]
        return own.total(fade ** (last - daily.visits)) / ((1 - fade**visits) / (1 - fade) + 0.5)

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        own = OwnItems(histories.clicks.once_a_day)
        if not len(own.last):
            return {}
        shares, rows = self._visit_share(own, HALF_LIVES[1]), own.events.rows[own.last]
        order, counts = np.lexsort((-shares, rows)), np.bincount(rows, minlength=len(histories))
        pairs, mask = padded_ranges(
            counts.cumsum() - counts, counts, min(counts.max(), PLANE_ITEMS)
        )
        items = torch.from_numpy(own.events.items[own.last][order[pairs]]).long()
        return {"pace": Plane(items, torch.from_numpy(shares[order[pairs]] * mask).float())}

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        clicks = candidates.histories.clicks
        own, every = OwnItems(clicks.once_a_day), OwnItems(clicks)
        daily, last = own.events, own.last
        ages, count, gaps = self.ages(daily.times, now), own.total(), self._log_gaps(own)
        last_visit = daily.visits[daily.offsets[1:][daily.rows[last]] - 1]
        prior = PRIOR_GAPS * self.gap.numpy()[daily.items[last]]
        gap = (np.bincount(own.pair, gaps, len(last)) + prior) / (count - 1 + PRIOR_GAPS)
        due = np.log1p(ages[last] + 3.5) - gap  # in the middle of the horizon
        shares = [self._visit_share(own, half_life) for half_life in HALF_LIVES]
        order = np.lexsort((-shares[-1], daily.rows[last]))
        rank = np.argsort(order) - np.searchsorted(daily.rows[last], daily.rows[last])
        features = [
            *(np.sqrt(each) for each in shares),
            np.log(2 + ages[last]),
            np.log(2 + last_visit - daily.visits[last]),
            count / (last_visit - daily.visits[own.order[own.opens]] + 3),
            gap,
            gaps[np.roll(own.opens, -1)],
            due,
            np.abs(due),
            np.log1p(
                own.total(np.exp2(-ages / 30)) * 30 / (ages[own.order[own.opens]].clip(max=60) + 7)
            ),
            np.log1p(every.total()),
            np.log1p(every.total(np.exp2(-self.ages(clicks.times, now) / 7))),
            np.log(every.total(clicks.event_weights) / every.total()),
            np.log(clicks.event_weights[every.last]),
            (1 + rank) ** -0.5,
        ]
        return own.at(candidates.items, features)
