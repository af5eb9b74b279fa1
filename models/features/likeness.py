"""How like a user's items others are, by features and text. B: users, P: candidates, D: dim."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Candidates, Plane
from models.data.dataset import Entities
from models.data.histories import Histories
from models.features.affinities import Affinities, names_of
from models.features.counts import ACTIVE_ITEMS, fading_clicks

HISTORY, HALF_LIFE_CLICKS = 24, 10


class Likeness(Affinities):
    """Its plane also holds the cold-start items, which no count can reach."""

    plane_names = ("content",)
    names = (*names_of(plane_names, "", "_of_best"), "content_nearest", "content_near")
    counted: Tensor  # how many items there were before the cold start added some

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.content = items.features
        self.register_buffer("counted", torch.tensor(len(items)))

    def count(self, histories: Histories) -> None:
        most = ACTIVE_ITEMS if self.content.described.any() else 0
        self.columns = torch.tensor(self.active_items(histories, most))
        self.counted.fill_(self.item_count)

    @cached_property
    def _vectors(self) -> Tensor:  # -> [items, D]
        return torch.from_numpy(self.content.directions(np.arange(self.item_count), most_dims=128))

    def _own(self, histories: Histories) -> tuple[Tensor, Tensor]:
        items, weights = histories.clicks.latest.fading(HISTORY, HALF_LIFE_CLICKS)
        return self._vectors[items], torch.from_numpy(weights)

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        if not len(self.columns):
            return {}
        items = torch.cat([self.columns, torch.arange(int(self.counted), self.item_count)])
        own, weights = self._own(histories)
        profiles = F.normalize((weights[:, None] @ own)[:, 0], dim=1)
        return {"content": Plane(items, profiles @ self._vectors[items].T)}

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        found = super().forward(candidates, now)
        if not len(self.columns):
            return found
        own, weights = self._own(candidates.histories)
        cosines = (self._vectors[candidates.items] @ own.mT).clamp_(min=0)  # [B, P, HISTORY]
        near = (cosines.pow(4) @ weights[:, :, None])[..., 0].log1p()
        return [*found, (cosines * (weights > 0)[:, None]).amax(dim=2), near]

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        own, weights = fading_clicks(clicks, HALF_LIFE_CLICKS)
        return (self._vectors[items] @ self._vectors[own].mT).clamp(min=0) ** 4 * weights[:, None]
