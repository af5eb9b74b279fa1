"""The blend, which ranks by a weighted sum of features. B: users, P: candidates."""

from collections.abc import Mapping
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from models.base import Candidates, CountingModel, Scorer, same_for_all
from models.data.dataset import Dataset, Entities
from models.data.histories import Histories
from models.features.content import Content
from models.features.cooccurrence import Cooccurrence
from models.features.members import Member
from models.features.popularity import Popularity
from models.features.repeats import Repeats
from models.ranking.config import MEMBERS, BlendConfig

# Each has `names`, is made from the items, counts histories, and gives one [B, P] for each name.
COUNT_FEATURES: dict[str, Any] = {
    "popularity": Popularity,
    "cooccurrence": Cooccurrence,
    "content": Content,
    "repeats": Repeats,
}
# Where fitting starts, and what is left of it when there are few users to fit on.
PRIOR = {"ssept": 0.4, "purs": 0.2, "trend_2": 0.3, "trend_14": 0.3, "repeat_120": 1.0}


class Blend(CountingModel):
    """Weighs its members' scores and the count features. Members are stored on their own."""

    supports_cold_start = True
    config: BlendConfig
    now: Tensor

    def __init__(self, config: BlendConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        most = max(config.candidates, config.surprises)
        self.rerank_depth = most + config.trending + config.repeats
        self.counts = nn.ModuleDict({key: kind(items) for key, kind in COUNT_FEATURES.items()})
        self.names = [*MEMBERS, *(name for kind in COUNT_FEATURES.values() for name in kind.names)]
        self.weights = nn.Module()  # a buffer for each name, so that weights are stored by name
        self.set_weights(torch.tensor([PRIOR.get(name, 0.0) for name in self.names]))
        self.register_buffer("now", torch.zeros((), dtype=torch.int64))

    @property
    def popularity(self) -> Popularity:
        return cast(Popularity, self.counts["popularity"])

    def weight_vector(self) -> Tensor:  # -> [names]
        return torch.stack([self.weights.get_buffer(name) for name in self.names])

    def set_weights(self, vector: Tensor) -> None:
        for name, weight in zip(self.names, vector, strict=True):
            self.weights.register_buffer(name, weight.clone())

    def restore(self, stored: dict[str, Tensor]) -> None:
        """Load stored tensors. A feature that is newer than they are weighs 0."""
        self.set_weights(torch.zeros(len(self.names)))
        super().restore(self.state_dict() | stored)

    def settings(self) -> dict[str, Any]:
        weights = self.weights.named_buffers(prefix="weight")
        return super().settings() | {name: round(weight.item(), 4) for name, weight in weights}

    def count(self, histories: Histories) -> None:
        for counts in self.counts.values():
            cast(Any, counts).count(histories)
        self.now.fill_(histories.times.max())

    def recounted(self, data: Dataset) -> Self:
        blend = self.counted_on(data)
        blend.set_weights(self.weight_vector())
        return blend

    def scorer(self) -> Scorer:
        """Score by trend alone, which picks the candidates that `rank` then orders."""
        return same_for_all(self.popularity.trends[:, 1])

    def features(self, candidates: Candidates, members: Mapping[str, Member]) -> Tensor:
        """[B, P, names]; an absent member's column is 0."""
        absent = torch.zeros_like(candidates.scores)
        found = [members[n].scores(candidates) if n in members else absent for n in MEMBERS]
        for counts in self.counts.values():
            found += counts(candidates, int(self.now))
        return torch.stack(found, dim=-1)

    def rank(self, candidates: Candidates, members: Mapping[str, Member]) -> Tensor:  # -> [B, P]
        return self.features(candidates, members) @ self.weight_vector()
