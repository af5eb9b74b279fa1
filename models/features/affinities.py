"""Features from planes. B: users, P: candidates, A: the items in a plane."""

from typing import ClassVar

import torch
from torch import Tensor

from models.base import Candidates, Plane
from models.data.dataset import Entities
from models.features.counts import Counts, Resizing

FAINT_SHARE = 1e-6


class Affinities(Counts, Resizing):
    """Scores a bounded set of items for every user, in several ways at once."""

    plane_names: ClassVar[tuple[str, ...]]
    columns: Tensor  # [A] the items

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("columns", torch.zeros(0, dtype=torch.int64))

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        planes = candidates.planes or {}
        if self.plane_names[0] not in planes:  # nothing was counted
            return [torch.zeros_like(candidates.scores)] * len(self.names)
        places, found = self.places(planes[self.plane_names[0]].items, candidates.items), []
        for number, name in enumerate(self.plane_names):
            scores = planes[name].scores.gather(1, places.clamp(min=0)) * (places >= 0)
            found += self.features(number, planes[name], scores, places)
        return found

    def places(self, columns: Tensor, items: Tensor) -> Tensor:
        """Each item's position among the `columns`, or -1."""
        place = torch.full((self.item_count,), -1)
        place[columns] = torch.arange(len(columns))
        return place[items]

    def features(self, number: int, plane: Plane, scores: Tensor, places: Tensor) -> list[Tensor]:
        """A plane's features, from its `scores` [B, P] of the candidates."""
        return [scores, scores / plane.scores.amax(dim=1, keepdim=True).clamp(min=FAINT_SHARE)]


def names_of(planes: tuple[str, ...], *suffixes: str) -> tuple[str, ...]:
    return tuple(f"{plane}{suffix}" for plane in planes for suffix in suffixes)


def share_features(plane: Plane, scores: Tensor, usual: Tensor) -> list[Tensor]:
    """For sums of clicks: the log share, its lift over the `usual` one, and its root's rank."""
    total = plane.scores.sum(dim=1, keepdim=True)
    share = scores / total.clamp(min=1e-20)
    lift = ((share + 0.1 * usual + FAINT_SHARE) / (usual + FAINT_SHARE)).log()
    best = plane.scores.amax(dim=1, keepdim=True).clamp(min=1e-20)
    return [(share + FAINT_SHARE).log(), lift, (scores / best).sqrt(), (scores + 1e-4).log()]


SHARE_SUFFIXES = ("", "_lift", "_of_best", "_mass")
