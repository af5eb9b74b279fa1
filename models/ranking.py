"""The one path from scores to lists: filter, fall back, cut to K. B: users."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.base import Model, Scorer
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
    # The model whose best few items are the only ones scored, and how many.
    shortlist: tuple[Model[Any], int] | None = None
    exclude_seen: bool = True
    unavailable: frozenset[str] = frozenset()

    @torch.inference_mode()
    def rank(self, data: Dataset, k: int, candidates: Lists | None = None) -> Lists:
        """The best `k` items for each history, out of `candidates` if they are given."""
        model = self.model.eval()
        vocabulary = model.items.vocabulary
        histories = data.histories_in(model.users.vocabulary, vocabulary)
        items = np.full((len(histories), k), UNKNOWN, np.int32)
        scores = np.full((len(histories), k), -np.inf, np.float32)
        scorable = model.can_score(histories)
        allowed = candidates
        if allowed is None and self.shortlist:
            source, count = self.shortlist
            allowed = self._same_rules(source).rank(data, max(count, k))
        columns = None if allowed is None else np.sort(items_in(allowed, vocabulary), axis=1)
        if columns is not None:
            scorable = scorable & (columns[:, -1] != UNKNOWN)

        rows = np.flatnonzero(scorable)
        rows = rows[np.argsort(histories.clicks.lengths[rows], kind="stable")]
        width = len(vocabulary) if columns is None else columns.shape[1]
        size = min(max(SCORES_PER_BATCH // width, 1), MAX_BATCH_USERS)
        scorer = model.scorer()
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            some = None if columns is None else columns[batch]
            best, best_scores = self._best(scorer, histories.take(batch), some, k)
            items[batch, : best.shape[1]], scores[batch, : best.shape[1]] = best, best_scores
        lists = Lists(vocabulary, items, scores, np.zeros(len(histories), bool))
        return self._fall_back(lists, data, np.flatnonzero(~scorable), candidates)

    def _same_rules(self, model: Model[Any]) -> "Ranker":
        return Ranker(model, exclude_seen=self.exclude_seen, unavailable=self.unavailable)

    @cached_property
    def _unavailable_indexes(self) -> np.ndarray:
        indexes = self.model.items.vocabulary.indexes(list(self.unavailable))
        return indexes[indexes != UNKNOWN]

    def _best(
        self, scorer: Scorer, histories: Histories, columns: np.ndarray | None, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        device = self.model.device
        some = None if columns is None else torch.from_numpy(columns.clip(min=0)).long().to(device)
        scores = scorer(histories, some).float()
        if not scores.sum().isfinite():
            raise NotFiniteError(f"{type(self.model).__name__} gave a score that is not finite.")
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
        best_scores = scores.gather(1, places).cpu().numpy()
        best = (places if some is None else some.gather(1, places)).cpu().numpy()
        return np.where(np.isfinite(best_scores), best, UNKNOWN), best_scores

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
