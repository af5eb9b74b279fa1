"""The one path from scores to lists: filter, re-rank, fall back, cut to K. B: users."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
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
from models.rules import ItemRules, within_cap

SCORES_PER_BATCH = 1 << 26
MAX_BATCH_USERS = 1024
BLOCK = 64
CAP_DEPTH = 8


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
    rules: ItemRules = field(default_factory=ItemRules)
    own_items: int = 0  # how many of the user's most clicked items join a shortlist
    # Whole-catalogue lists by model. Rankers of the same data and rules may share them.
    memo: dict[Model[Any], Lists] | None = None

    @torch.inference_mode()
    def rank(self, data: Dataset, k: int, candidates: Lists | None = None) -> Lists:
        """The best `k` items for each history, out of `candidates` if they are given."""
        depth = k * CAP_DEPTH if self.rules.max_per_category else k
        is_plain = not (self.shortlist or candidates or isinstance(self.model, Reranker))
        if is_plain and depth == k and self.memo and self.model in self.memo:
            lists = self._best_of(self.model, data, k)
        else:
            lists = self._rank(data, k, candidates, depth)
        empty = np.flatnonzero(lists.items[:, 0] == UNKNOWN)
        return self._fall_back(lists, data, empty, candidates)

    def _rank(self, data: Dataset, k: int, candidates: Lists | None, depth: int) -> Lists:
        """Cut each list from the best `depth` items, and look deeper where a cap leaves too few."""
        model, count, cap = self.model.eval(), len(data.histories), self.rules.max_per_category
        items = np.full((count, k), UNKNOWN, np.int32)
        scores = np.full((count, k), -np.inf, np.float32)
        cut_short = np.zeros(count, bool)
        rerank = model.reranker() if isinstance(model, Reranker) else None
        for pool in self.pools(data, depth, candidates):
            if rerank:
                new = self._finite(rerank(pool, k).where(pool.real, 0)).where(pool.real, -torch.inf)
                pool = _reordered(pool, new, new.shape[1] if cap else k)
            if cap:
                has_more = pool.real.sum(dim=1) >= depth
                pool = self._capped(pool, cap, k)
                is_short = pool.real.sum(dim=1) < min(k, self._longest_list)
                cut_short[pool.rows] = (is_short & has_more).cpu().numpy()
            width = pool.items.shape[1]
            items[pool.rows, :width] = pool.items.where(pool.real, UNKNOWN).cpu().numpy()
            scores[pool.rows, :width] = pool.scores.cpu().numpy()
        if cut_short.any() and candidates is None:
            rest = data.take(np.flatnonzero(cut_short))
            deeper = replace(self, memo=None)._rank(rest, k, None, depth * CAP_DEPTH)
            items[cut_short], scores[cut_short] = deeper.items, deeper.scores
        return Lists(model.items.vocabulary, items, scores, np.zeros(count, bool))

    def _capped(self, pool: Pool, cap: int, k: int) -> Pool:
        codes = self._category_codes[pool.items.cpu().numpy()]
        chosen = torch.from_numpy(within_cap(codes, pool.real.cpu().numpy(), cap, k))
        return _reordered(pool, pool.scores.where(chosen.to(pool.scores.device), -torch.inf), k)

    def pools(self, data: Dataset, k: int, candidates: Lists | None = None) -> Iterator[Pool]:
        """In batches, the allowed items that a list of `k` is cut from, for the scorable users."""
        model, histories = self.model, self._histories(data)
        scorable = model.can_score(histories)
        columns = self._columns(data, histories, k, candidates)
        if columns is not None:
            scorable = scorable & (columns != UNKNOWN).any(axis=1)
        rows = np.flatnonzero(scorable)
        rows = rows[np.argsort(histories.clicks.lengths[rows], kind="stable")]
        width = len(model.items) if columns is None else columns.shape[1]
        size = min(max(SCORES_PER_BATCH // width, 1), MAX_BATCH_USERS)
        scorer = model.scorer()
        kept = max(k, model.pool_size if isinstance(model, Reranker) else 0)
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            some, own = None if columns is None else columns[batch], histories.take(batch)
            yield Pool(batch, own, *self._best(scorer, own, some, kept))

    def _histories(self, data: Dataset) -> Histories:
        return data.histories_in(self.model.users.vocabulary, self.model.items.vocabulary)

    def _columns(
        self, data: Dataset, histories: Histories, k: int, candidates: Lists | None
    ) -> np.ndarray | None:
        """Each row's distinct candidates by index, with gaps of UNKNOWN; None for every item."""
        vocabulary = self.model.items.vocabulary
        if candidates is not None:
            parts = [items_in(candidates, vocabulary)]
        elif self.shortlist:
            parts = [
                items_in(self._best_of(source, data, max(count, k)), vocabulary)
                for source, count in self.shortlist
            ]
            if self.own_items and not self.exclude_seen:
                parts.append(histories.clicks.favourites(self.own_items))
        else:
            return None
        columns = np.sort(np.concatenate(parts, axis=1), axis=1)
        columns[np.diff(columns, axis=1, prepend=UNKNOWN) == 0] = UNKNOWN
        return columns

    def _best_of(self, source: Model[Any], data: Dataset, count: int) -> Lists:
        """A model's best items out of all that are allowed, whatever their categories."""
        memo = {} if self.memo is None else self.memo
        if source not in memo or memo[source].items.shape[1] < count:
            rules = replace(self.rules, max_per_category=None)
            ranker = Ranker(source, exclude_seen=self.exclude_seen, rules=rules)
            memo[source] = ranker._rank(data, count, None, count)
        found = memo[source]
        items, scores = found.items[:, :count].copy(), found.scores[:, :count].copy()
        return Lists(found.vocabulary, items, scores, found.from_fallback.copy())

    @cached_property
    def _barred_indexes(self) -> np.ndarray:
        if not self.rules.barred and self.rules.allowed is None:
            return np.zeros(0, int)
        return np.flatnonzero(~self.rules.permits(self.model.items.vocabulary.ids))

    @cached_property
    def _category_codes(self) -> np.ndarray:
        return self.rules.category_codes(self.model.items.vocabulary.ids)

    @cached_property
    def _longest_list(self) -> int:
        return self.rules.longest_list(np.delete(self._category_codes, self._barred_indexes, 0))

    def _best(
        self, scorer: Scorer, histories: Histories, columns: np.ndarray | None, k: int
    ) -> tuple[Tensor, Tensor]:
        device = self.model.device
        some = None if columns is None else torch.from_numpy(columns.clip(min=0)).long().to(device)
        scores = self._finite(scorer(histories, some).float())
        if columns is not None:
            barred = (columns == UNKNOWN) | np.isin(columns, self._barred_indexes)
            if self.exclude_seen:
                barred |= histories.has(np.arange(len(histories))[:, None], columns)
            scores.masked_fill_(torch.from_numpy(barred).to(device), -torch.inf)
        else:
            scores[:, self._barred_indexes] = -torch.inf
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
        ranker = Ranker(self.fallback, exclude_seen=self.exclude_seen, rules=self.rules)
        rest = ranker.rank(data.take(rows), lists.items.shape[1], candidates)
        vocabulary = lists.vocabulary.extended(rest.vocabulary.ids)
        lists.items[rows], lists.scores[rows] = items_in(rest, vocabulary), rest.scores
        lists.from_fallback[rows] = True
        return Lists(vocabulary, lists.items, lists.scores, lists.from_fallback)


def _reordered(pool: Pool, scores: Tensor, k: int) -> Pool:
    places = top_k(scores, k)
    return pool._replace(items=pool.items.gather(1, places), scores=scores.gather(1, places))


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
