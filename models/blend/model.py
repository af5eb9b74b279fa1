"""A weighted sum of signals over a pool of candidates. B: users, P: items in the pool."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.base import CountingModel, Model, Pool, Reranker, Scorer
from models.blend.config import MEMBERS, BlendConfig
from models.blend.repeats import Repeats
from models.blend.serendipity import dither, pleasant, with_surprises
from models.blend.tastes import Tastes
from models.blend.trends import Trends
from models.data.dataset import Entities
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.interests import shares_of
from models.popular.model import Popular
from models.purs.model import PURS

SIGNALS = (*MEMBERS, *Trends.names, *Tastes.names, *Repeats.names)
# Where fitting starts, and what is left of it when there are few users to fit on.
PRIOR = {"ssept": 0.4, "purs": 0.2, "trend_2": 0.3, "trend_14": 0.3, "repeat_120": 1.0}


class Blend(CountingModel[BlendConfig], Reranker):
    takes_newcomers = True
    weights: Tensor  # [SIGNALS]
    now: Tensor

    def __init__(self, config: BlendConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.trends, self.tastes = Trends(len(items)), Tastes(items)
        self.repeats = Repeats(len(items))
        self.register_buffer("weights", torch.tensor([PRIOR.get(name, 0.0) for name in SIGNALS]))
        self.register_buffer("now", torch.zeros((), dtype=torch.int64))
        self.join({}, serendipity=0.0)

    def join(self, members: Mapping[str, Model[Any]], serendipity: float) -> None:
        """Members are stored on their own, and may have other vocabularies."""
        self.members = {name: _Member(self, model) for name, model in members.items()}
        self.serendipity = serendipity

    def settings(self) -> dict[str, Any]:
        weights = zip(SIGNALS, self.weights.tolist(), strict=True)
        return super().settings() | {f"weight.{name}": round(value, 4) for name, value in weights}

    def count(self, histories: Histories) -> None:
        self.trends.count(histories)
        self.tastes.count(histories, self.trends.trends[:, 1])
        self.repeats.count(histories)
        self.now.fill_(histories.times.max())

    def scorer(self) -> Scorer:
        """The trend alone; the pool is scored in full by `reranker`."""
        trend = self.trends.trends[:, 1]
        return lambda histories, some: (
            trend.repeat(len(histories), 1) if some is None else trend[some]
        )

    @property
    def pool_size(self) -> int:
        config = self.config
        return max(config.candidates, config.surprises) + config.trending + config.repeats

    def signals(self, pool: Pool) -> Tensor:  # -> [B, P, SIGNALS]
        absent, now = torch.zeros_like(pool.scores), int(self.now)
        found = [
            self.members[name].scores(pool) if name in self.members else absent for name in MEMBERS
        ]
        for counted in (self.trends, self.tastes, self.repeats):
            found += counted(pool, now)
        return torch.stack(found, dim=-1)

    def reranker(self) -> Callable[[Pool, int], Tensor]:
        def rerank(pool: Pool, k: int) -> Tensor:
            scores = self.signals(pool) @ self.weights
            if not self.serendipity:
                return scores
            fame, liking = self.trends.trends[pool.items, -1], self.trends.click_share[pool.items]
            surprise = pleasant(self.members["purs"].unexp(pool), fame, liking) + dither(pool)
            return with_surprises(scores, pool.real, self.serendipity * surprise, k)

        return rerank


class _Member:
    """Another model, asked in the blend's vocabularies. Its answers are centred for each user."""

    def __init__(self, blend: Blend, model: Model[Any]) -> None:
        self.model = model.cpu().eval()
        self.user_map = np.append(blend.users.map_to(model.users.vocabulary), UNKNOWN)
        self.item_map = blend.items.map_to(model.items.vocabulary)

    def scores(self, pool: Pool) -> Tensor:
        """Log-odds. Their spread is kept, so that weights hold for a pool of any size."""
        score = self.model.scorer()
        if isinstance(self.model, Popular):
            return self._ask(lambda histories, items: score(histories, items).log1p(), pool)
        return self._ask(score, pool)

    def unexp(self, pool: Pool) -> Tensor:
        assert isinstance(self.model, PURS)
        return self._ask(self.model.unexp_of, pool)

    def _ask(self, scorer: Callable[[Histories, Tensor], Tensor], pool: Pool) -> Tensor:
        histories = pool.histories.reindexed(self.user_map, self.item_map)
        items = torch.from_numpy(self.item_map).long()[pool.items]
        rows = np.flatnonzero(self.model.can_score(histories))
        scores = torch.zeros_like(pool.scores)
        if len(rows):
            scores[rows] = scorer(histories.take(rows), items[rows].clamp(min=0))
        known = pool.real & (items != UNKNOWN)
        return (scores - (scores * shares_of(known)).sum(dim=1, keepdim=True)) * known
