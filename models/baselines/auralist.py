"""Auralist (Zhang, Ó Séaghdha, Quercia and Jambor, WSDM 2012).

B: users, P: candidates, H: past clicks, T: topics.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Candidates, ClickEstimator, CountingModel, Reranker, Scorer
from models.baselines.config import AuralistConfig
from models.data.dataset import Entities
from models.data.histories import Histories, offsets_of, ranges
from models.data.vocabulary import UNKNOWN
from models.interests import shares_of

CLICKS_AT_ONCE = 1 << 14


class Auralist(CountingModel, Reranker, ClickEstimator):
    """Scores by topic cosine to the history, then blends that rank with two others."""

    config: AuralistConfig
    topics: Tensor  # [items, T] of unit length
    diversity: Tensor  # [items] topic entropy, less what popularity predicts

    def __init__(self, config: AuralistConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.rerank_depth = config.pool
        self.register_buffer("topics", torch.zeros(len(items), config.topics))
        self.register_buffer("diversity", torch.zeros(len(items)))

    def count(self, histories: Histories) -> None:
        clicks = histories.clicks.distinct()
        shares = lda(clicks, len(self.items), self.config)
        popularity = np.bincount(clicks.items, minlength=len(self.items))
        entropy = torch.special.entr(shares).sum(dim=1).numpy()
        predictors = np.stack([np.log1p(popularity), np.ones(len(popularity))], axis=1)
        predicted = predictors @ np.linalg.lstsq(predictors, entropy)[0]
        self.topics.copy_(F.normalize(shares, dim=1) * torch.from_numpy(popularity > 0)[:, None])
        self.diversity.copy_(torch.from_numpy(entropy - predicted))

    def _history(self, histories: Histories) -> tuple[Tensor, Tensor]:
        items, mask = histories.clicks.padded(self.config.max_length)
        return self.topics[items], torch.from_numpy(mask)

    def scorer(self) -> Scorer:
        def score(histories: Histories, candidates: Tensor | None) -> Tensor:
            # The mean cosine ranks as the sum does, and compares across users.
            history, mask = self._history(histories)
            taste = shares_of(mask)[:, None] @ history
            topics = self.topics if candidates is None else self.topics[candidates]
            return (taste @ topics.mT)[:, 0]

        return score

    def rerank(self, candidates: Candidates, k: int) -> Tensor:
        diverse, declustered = self.config.diversity_weight, self.config.declustering_weight
        clustered = clustering(self.topics[candidates.items], *self._history(candidates.histories))
        return -(
            (1 - diverse - declustered) * _ranks(candidates.scores, candidates.mask)
            + diverse * _ranks(self.diversity[candidates.items], candidates.mask)
            + declustered * _ranks(-clustered, candidates.mask)
        )

    def click_logits(self, histories: Histories, first: np.ndarray, frozen: bool) -> np.ndarray:
        counts, starts = histories.lengths - first, histories.offsets[:-1]
        events, liked = ranges(starts + first, counts), histories.clicked
        liked = liked & (histories.items != UNKNOWN)
        clicks_before = offsets_of(liked)
        stops = clicks_before[np.repeat(starts + first, counts) if frozen else events]
        origins = np.maximum(stops - self.config.max_length, clicks_before[starts].repeat(counts))
        sums = F.pad(self.topics[histories.items[liked]].double().cumsum(dim=0), (0, 0, 1, 0))
        cosines = ((sums[stops] - sums[origins]) * self.topics[histories.items[events]]).sum(dim=1)
        known = histories.items[events] != UNKNOWN
        return cosines.numpy() * known / np.maximum(stops - origins, 1)


def lda(clicks: Histories, item_count: int, config: AuralistConfig) -> Tensor:
    """Each item's topic shares by variational Bayes, with items as documents and users as words."""
    items, users = torch.from_numpy(clicks.items).long(), torch.from_numpy(clicks.rows).long()
    by_item, by_user = (torch.rand(size, config.topics) + 0.5 for size in (item_count, len(clicks)))
    chunks = list(zip(items.split(CLICKS_AT_ONCE), users.split(CLICKS_AT_ONCE), strict=True))
    for _ in range(config.iterations):
        item_odds = (by_item.digamma() - by_item.sum(dim=1, keepdim=True).digamma()).softmax(dim=1)
        user_odds = (by_user.digamma() - by_user.sum(dim=0).digamma()).softmax(dim=1)
        by_item.fill_(config.prior)
        by_user.fill_(config.prior)
        for item, user in chunks:
            shares = item_odds.index_select(0, item).mul_(user_odds.index_select(0, user))
            shares /= shares.sum(dim=1, keepdim=True).clamp(min=1e-30)
            by_item.index_add_(0, item, shares)
            by_user.index_add_(0, user, shares)
    return by_item / by_item.sum(dim=1, keepdim=True)


def clustering(items: Tensor, history: Tensor, mask: Tensor) -> Tensor:
    """Each item's clustering coefficient among the history: [B, P, T], [B, H, T] -> [B, P].

    Two items are linked if they are more alike than the history's items are on average.
    """
    pairs = mask[:, :, None] & mask[:, None] & ~torch.eye(mask.shape[1], dtype=torch.bool)
    alike = history @ history.mT
    usual = (alike.flatten(1) * shares_of(pairs.flatten(1))).sum(dim=1)[:, None, None]
    neighbours = ((items @ history.mT > usual) & mask[:, None]).float()
    linked = (neighbours @ ((alike > usual) & pairs).float() * neighbours).sum(dim=2)
    count = neighbours.sum(dim=2)
    return linked / (count * (count - 1)).clamp(min=1)


def _ranks(values: Tensor, mask: Tensor) -> Tensor:
    order = values.masked_fill(~mask, -torch.inf).argsort(dim=1, descending=True, stable=True)
    return order.argsort(dim=1).float()
