"""The simple list to beat where lists allow repeats."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from models.base import Model, Query, Reader, Scorer
from models.data.histories import SECONDS_PER_DAY, Histories
from models.eligibility import Eligibility
from models.evaluation.evaluator import Evaluator
from models.popular.config import FALLBACK

MOST_OWN = 200


def most_bought(evaluator: Evaluator, k: int) -> np.ndarray:
    """[users, K]: the items clicked on most days; on a tie the later, then the more popular."""
    clicks, count = evaluator.window.before.histories.clicks, len(evaluator.past.items)
    popularity = np.bincount(clicks.items, clicks.recency_weights(30), count)
    return _favourites(evaluator.past.histories, popularity, k)


def _favourites(histories: Histories, popularity: np.ndarray, k: int) -> np.ndarray:
    own = histories.clicks.once_a_day
    order = np.lexsort((popularity[own.items], own.times // SECONDS_PER_DAY, own.rows))
    items, times = own.items[order], own.times[order]
    return Histories(own.users, own.offsets, items, own.clicked, times).favourites(k)


class MostBought(Model):
    """Each user's most bought items and then `popular`'s, as a model, so that any rules apply."""

    def __init__(self, popular: Model) -> None:
        super().__init__(popular.config, popular.users, popular.items)
        self.popular = popular

    def retrieval(self, others: Collection[str], discovery: bool) -> dict[str, int]:
        return {FALLBACK: MOST_OWN}

    def scorer(self) -> Scorer:
        return lambda histories, items: self.reader()(histories).scores(items)

    def reader(self) -> Reader:
        return lambda histories: _OwnFirst(self, histories)


class _OwnFirst(Query):
    def __init__(self, model: MostBought, histories: Histories) -> None:
        super().__init__(model, histories, self._own_first)
        popularity = model.popular.reader()(histories).shared_scores
        assert popularity is not None
        self.popularity = popularity / (popularity.max() + 1)
        self.own = _favourites(histories, popularity.numpy(), MOST_OWN)

    def sources(self, eligible: Eligibility, k: int) -> dict[str, np.ndarray]:
        return {"own": self.own}

    def _own_first(self, items: Tensor | None) -> Tensor:
        assert items is not None
        scores = self.popularity[items]
        for position, own in enumerate(torch.from_numpy(self.own).T):
            scores[items == own[:, None]] = MOST_OWN - position
        return scores
