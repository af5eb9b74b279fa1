"""Item neighbours: what users lately clicked soon after each item. B: users."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from models.base import Plane
from models.data.dataset import Entities
from models.data.histories import Histories
from models.features.affinities import SHARE_SUFFIXES, Affinities, names_of, share_features
from models.features.counts import SparseRows, fading_clicks

LATEST_CLICKS, STEPS = 200_000, 10
HALF_LIFE, PRIOR_PAIRS = 21, 3
HISTORY = 100
HALF_LIFE_CLICKS = {"items_next": 1.5, "items_soon": 15}  # back from the user's newest click


class ItemNeighbours(Affinities):
    plane_names = tuple(HALF_LIFE_CLICKS)
    names = names_of(plane_names, *SHARE_SUFFIXES)
    usual: Tensor  # [A] each item's share of all successors

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("usual", torch.zeros(0))
        self.successors = SparseRows()  # [items, A]

    def count(self, histories: Histories) -> None:
        clicks, columns = histories.clicks.once_a_day, self.active_items(histories)
        later = np.sort(np.argsort(clicks.times, kind="stable")[-LATEST_CLICKS:])
        steps = np.arange(1, STEPS + 1)
        has_earlier = later[:, None] - steps >= clicks.offsets[clicks.rows[later], None]
        events, back = np.nonzero(has_earlier)
        later, earlier = later[events], later[events] - steps[back]
        gaps = self.ages(clicks.times[earlier], clicks.times[later])
        ages = self.ages(clicks.times[later], histories.times.max())
        weights = (np.exp2(-ages / HALF_LIFE) + 0.01) / np.sqrt((1 + gaps / 7) * steps[back])
        pairs = clicks.items[earlier], clicks.items[later]
        counts = sparse.csr_array((weights, pairs), (self.item_count, self.item_count))[:, columns]
        self.columns = torch.tensor(columns)
        self.usual = torch.from_numpy(counts.sum(axis=0) / max(counts.sum(), 1e-20)).float()
        self.successors.set(sparse.diags_array(1 / (counts.sum(axis=1) + PRIOR_PAIRS)) @ counts)

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        if not len(self.columns):
            return {}
        own = histories.latest.tail(HISTORY)
        back = own.offsets[1:][own.rows] - 1 - np.arange(len(own.items))
        return {
            name: Plane(
                self.columns,
                self.successors.summed(own, np.exp2(-back / half_life), len(self.columns)),
            )
            for name, half_life in HALF_LIFE_CLICKS.items()
        }

    def features(self, number: int, plane: Plane, scores: Tensor, places: Tensor) -> list[Tensor]:
        return share_features(plane, scores, self.usual[places] * (places >= 0))

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        own, weights = fading_clicks(clicks, HALF_LIFE_CLICKS["items_soon"])
        shares = self.successors.cells(own, self.places(self.columns, items), len(self.columns))
        return shares.mT * weights[:, None]
