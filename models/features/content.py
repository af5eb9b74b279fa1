"""How like a user's items a candidate is, by item features. B: users, P: candidates."""

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates
from models.data.dataset import Entities
from models.data.histories import Histories
from models.features.counts import Counts
from models.features.popularity import weighted_history
from models.layers import FeatureRows


class Content(Counts):
    """The mean cosine of centred item features, which are never made dense."""

    names = ("feature_taste",)
    mean: Tensor  # [tokens]
    norms: Tensor  # [items] of each item's features less the mean

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.features = FeatureRows(items.features)
        self.register_buffer("mean", torch.zeros(self.features.dim))
        self.register_buffer("norms", torch.ones(len(items)))

    def count(self, histories: Histories) -> None:
        counts = np.bincount(histories.distinct().items, minlength=len(self.norms))
        users, everything = torch.from_numpy(counts).float(), torch.arange(len(counts))[None]
        self.mean.copy_(self._sums(everything, users[None] / users.sum())[0])
        squares = self.features.values.square().sum(dim=1) + self.mean.square().sum()
        squares -= 2 * self._products(self.mean[None], everything)[0]
        self.norms.copy_(squares.clamp(min=1e-2).sqrt())

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        own, weights = weighted_history(candidates.histories)
        weights = weights / self.norms[own]
        profiles = self._sums(own, weights) - weights.sum(1, True) * self.mean
        products = self._products(profiles, candidates.items) - profiles @ self.mean[:, None]
        return [products / self.norms[candidates.items]]

    def _sums(self, items: Tensor, weights: Tensor) -> Tensor:  # -> [B, tokens]
        tokens, values = self.features.tokens[items], self.features.values[items]
        sums = torch.zeros(len(items), self.features.dim)
        return sums.scatter_add_(1, tokens.flatten(1), (values * weights[..., None]).flatten(1))

    def _products(self, profiles: Tensor, items: Tensor) -> Tensor:  # -> [B, P]
        tokens = self.features.tokens[items]
        picked = profiles.gather(1, tokens.flatten(1)).view(tokens.shape)
        return (picked * self.features.values[items]).sum(dim=-1)
