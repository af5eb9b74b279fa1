"""The one path from scores to lists: filter, re-rank, fall back, cut to K. B: users."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.base import Model, Pool, Reranker, Scorer
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.errors import NotFiniteError

SCORES_PER_BATCH = 1 << 26
MAX_BATCH_USERS = 1024
BLOCK = 64


@dataclass(frozen=True)
class Lists:
    """Row r holds the best items of the r-th history, best first; a short list ends in UNKNOWN."""

    vocabulary: Vocabulary
    items: np.ndarray  # [users, K]
    scores: np.ndarray  # [users, K]
    from_fallback: np.ndarray  # [users]


@dataclass(frozen=True)
class Ranker:
    model: Model[Any]
    fallback: Model[Any] | None = None
    # The models whose best few items are the only ones scored, and how many of each.
    shortlist: tuple[tuple[Model[Any], int], ...] = ()
    exclude_seen: bool = True
    unavailable: frozenset[str] = frozenset()
    own_items: int = 0  # how many of the user's most clicked items join a shortlist

    @torch.inference_mode()
    def rank(self, data: Dataset, k: int, candidates: Lists | None = None) -> Lists:
        """The best `k` items for each history, out of `candidates` if they are given."""
        model, count = self.model.eval(), len(data.histories)
        items = np.full((count, k), UNKNOWN, np.int32)
        scores = np.full((count, k), -np.inf, np.float32)
        unscored = np.ones(count, bool)
        rerank = model.reranker() if isinstance(model, Reranker) else None
        for pool in self.pools(data, k, candidates):
            if rerank:
                new = self._finite(rerank(pool, k).where(pool.real, 0)).where(pool.real, -torch.inf)
                places = top_k(new, k)
                pool = pool._replace(
                    items=pool.items.gather(1, places), scores=new.gather(1, places)
                )
            width = pool.items.shape[1]
            items[pool.rows, :width] = pool.items.where(pool.real, UNKNOWN).cpu().numpy()
            scores[pool.rows, :width], unscored[pool.rows] = pool.scores.cpu().numpy(), False
        lists = Lists(model.items.vocabulary, items, scores, np.zeros(count, bool))
        return self._fall_back(lists, data, np.flatnonzero(unscored), candidates)

    def pools(self, data: Dataset, k: int, candidates: Lists | None = None) -> Iterator[Pool]:
        """In batches, the allowed items that a list of `k` is cut from, for the scorable users."""
        model = self.model
        vocabulary = model.items.vocabulary
        histories = data.histories_in(model.users.vocabulary, vocabulary)
        scorable = model.can_score(histories)
        columns = self._columns(data, histories, k, candidates)
        if columns is not None:
            scorable = scorable & (columns != UNKNOWN).any(axis=1)
        rows = np.flatnonzero(scorable)
        rows = rows[np.argsort(histories.clicks.lengths[rows], kind="stable")]
        width = len(vocabulary) if columns is None else columns.shape[1]
        size = min(max(SCORES_PER_BATCH // width, 1), MAX_BATCH_USERS)
        scorer, kept = model.scorer(), max(k, model.pool_size if isinstance(model, Reranker) else 0)
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            some, own = None if columns is None else columns[batch], histories.take(batch)
            yield Pool(batch, own, *self._best(scorer, own, some, kept))

    def _columns(
        self, data: Dataset, histories: Histories, k: int, candidates: Lists | None
    ) -> np.ndarray | None:
        """Each row's distinct candidates by index, with gaps of UNKNOWN; None for every item."""
        vocabulary = self.model.items.vocabulary
        if candidates is not None:
            parts = [items_in(candidates, vocabulary)]
        elif self.shortlist:
            parts = [
                items_in(self._same_rules(source).rank(data, max(count, k)), vocabulary)
                for source, count in self.shortlist
            ]
            if self.own_items and not self.exclude_seen:
                parts.append(histories.clicks.favourites(self.own_items))
        else:
            return None
        columns = np.sort(np.concatenate(parts, axis=1), axis=1)
        columns[np.diff(columns, axis=1, prepend=UNKNOWN) == 0] = UNKNOWN
        return columns

    def _same_rules(self, model: Model[Any]) -> "Ranker":
        return Ranker(model, exclude_seen=self.exclude_seen, unavailable=self.unavailable)

    @cached_property
    def _unavailable_indexes(self) -> np.ndarray:
        indexes = self.model.items.vocabulary.indexes(list(self.unavailable))
        return indexes[indexes != UNKNOWN]

    def _best(
        self, scorer: Scorer, histories: Histories, columns: np.ndarray | None, k: int
    ) -> tuple[Tensor, Tensor]:
        device = self.model.device
        some = None if columns is None else torch.from_numpy(columns.clip(min=0)).long().to(device)
        scores = self._finite(scorer(histories, some).float())
        if columns is not None:
            barred = (columns == UNKNOWN) | np.isin(columns, self._unavailable_indexes)
            if self.exclude_seen:
                barred |= histories.has(np.arange(len(histories))[:, None], columns)
            scores.masked_fill_(torch.from_numpy(barred).to(device), -torch.inf)
        else:
            scores[:, self._unavailable_indexes] = -torch.inf
            if self.exclude_seen:
                scores[histories.rows, histories.items] = -torch.inf
        places = top_k(scores, k)
        return places if some is None else some.gather(1, places), scores.gather(1, places)

    def _finite(self, scores: Tensor) -> Tensor:
        if not scores.sum().isfinite():
            raise NotFiniteError(f"{type(self.model).__name__} gave a score that is not finite.")
        return scores

    def _fall_back(
        self, lists: Lists, data: Dataset, rows: np.ndarray, candidates: Lists | None
    ) -> Lists:
        if self.fallback is None or not len(rows):
            return lists
        if candidates is not None:
            parts = candidates.items[rows], candidates.scores[rows], candidates.from_fallback[rows]
            candidates = Lists(candidates.vocabulary, *parts)
        rest = self._same_rules(self.fallback).rank(
            data.with_histories(data.histories.take(rows)), lists.items.shape[1], candidates
        )
        vocabulary = lists.vocabulary.extended(rest.vocabulary.ids)
        lists.items[rows], lists.scores[rows] = items_in(rest, vocabulary), rest.scores
        lists.from_fallback[rows] = True
        return Lists(vocabulary, lists.items, lists.scores, lists.from_fallback)


def items_in(lists: Lists, vocabulary: Vocabulary) -> np.ndarray:
    """The lists' items as indexes of another vocabulary."""
    if lists.vocabulary is vocabulary:
        return lists.items
    # The appended entry is what UNKNOWN, being -1, picks.
    return np.append(vocabulary.indexes(lists.vocabulary.ids), UNKNOWN)[lists.items]


def top_k(scores: Tensor, k: int) -> Tensor:
    """The places of each row's `k` highest scores; of equal scores the earlier place wins."""
    blocks = scores.shape[1] // BLOCK
    if blocks <= 2 * k:
        # The score's bits, made to sort as integers, above the reversed place: no two keys tie.
        bits = (scores + 0.0).view(torch.int32)
        keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long() << 32
        keys -= torch.arange(scores.shape[1], device=scores.device)
        return keys.topk(min(k, scores.shape[1]), dim=1).indices
    # The best k lie in the k blocks with the highest maxima, and a maximum is far cheaper to find.
    maxima = scores[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)).amax(dim=2)
    starts = top_k(maxima, k).sort(dim=1).values * BLOCK
    inside = (starts[:, :, None] + torch.arange(BLOCK, device=scores.device)).flatten(1)
    tail = torch.arange(blocks * BLOCK, scores.shape[1], device=scores.device)
    places = torch.cat([inside, tail.expand(len(scores), -1)], dim=1)
    return places.gather(1, top_k(scores.gather(1, places), k))
