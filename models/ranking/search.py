"""Where a model's best items of the whole catalogue lie, without scoring them all. B: users."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from models.base import InnerProduct, Model, Query
from models.data.histories import offsets_of, padded_ranges
from models.data.vocabulary import UNKNOWN
from models.eligibility import Eligibility
from models.ranking.index import Index
from models.ranking.rules import ItemFilter, Policy

MIN_ITEMS, MIN_USERS = 100_000, 5000  # below either, scoring every item is as quick
# Of the items that are in reach, and of the cells among those. Together they stay above 0.98.
REACH_RECALL, CELL_RECALL, RECALL_USERS = 0.99, 0.995, 256
SPREADS = 4  # how far above its mean score an item is taken to reach
LEAST_SHARE = 1 / 32  # of the items that stay in reach, for users unlike the sample


class Reach(NamedTuple):
    """The items that are among anyone's best. On a real log most of a catalogue is not."""

    items: np.ndarray
    searched: Index


class Search:
    """For one model, whose weights must not change."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.indexes: dict[str, Reach] = {}  # by the digest of the permitted items
        self._orders: dict[tuple[str, bool], tuple[np.ndarray, np.ndarray]] = {}

    def shortlist(
        self,
        query: Query,
        eligible: Eligibility,
        rules: ItemFilter,
        categories: np.ndarray | None,
        count: int,
    ) -> np.ndarray | None:
        """Items [B, any] among which are each user's `count` best; None for every item.

        With `categories` [B, sections], that many of each.
        """
        if eligible.only is not None:
            own = eligible.only.latest
            return own.favourites(max(own.lengths.max(), 1))
        rows = np.arange(len(query.histories))
        if query.shared_scores is not None:
            return self.best_for_all(
                query.shared_scores.numpy(), eligible, rules, categories, len(rows), count
            )
        if categories is not None or query.vectors is None or rules.digest not in self.indexes:
            return None
        return _first(partial(self._indexed, rules, query.vectors.numpy()), rows, eligible, count)

    def best_for_all(
        self,
        scores: np.ndarray,
        eligible: Eligibility,
        rules: ItemFilter,
        categories: np.ndarray | None,
        users: int,
        count: int,
    ) -> np.ndarray:
        """As `shortlist`, where every user has the same `scores` [items]."""
        order, offsets = self._in_order(scores, rules, categories is not None)
        sections = np.zeros((users, 1), int) if categories is None else categories
        bests = (partial(_shared, order, offsets[each], offsets[each + 1]) for each in sections.T)
        return np.hstack([_first(each, np.arange(users), eligible, count) for each in bests])

    def _indexed(
        self, rules: ItemFilter, vectors: np.ndarray, rows: np.ndarray, depth: int
    ) -> np.ndarray:
        items, index = self.indexes[rules.digest]
        if depth > len(items):  # these users have seen nearly all that is in reach
            index = Index(self._keys()[items := np.flatnonzero(rules.permitted)])
        found, _ = index.search(vectors[rows], depth := min(depth, len(items)))
        if (short := (found == UNKNOWN).any(axis=1)).any():  # their cells hold too few
            found[short] = Index(index.vectors).search(vectors[rows[short]], depth)[0]
        return items[found]

    def _in_order(
        self, scores: np.ndarray, rules: ItemFilter, by_category: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The permitted items, best first and perhaps by category; and where each code's start."""
        if (key := (rules.digest, by_category)) not in self._orders:
            order = np.argsort(-scores, kind="stable")
            order = order[rules.permitted[order]]
            codes = rules.category_codes[order] if by_category else np.zeros((len(order), 1), int)
            sizes = np.bincount(codes.ravel(), minlength=len(rules.category_sizes) + 1)
            order = order.repeat(codes.shape[1])[np.argsort(codes.ravel(), kind="stable")]
            self._orders[key] = np.append(order, UNKNOWN), offsets_of(sizes)
        return self._orders[key]

    def wants_index(self, rules: ItemFilter, policy: Policy) -> bool:
        is_plain = not (policy.per_category or policy.only_seen or rules.digest in self.indexes)
        on_cpu = isinstance(self.model, InnerProduct) and self.model.device.type == "cpu"
        return is_plain and on_cpu and rules.permitted.sum() >= MIN_ITEMS

    def build_index(self, rules: ItemFilter, sample: Query, count: int) -> None:
        """Index the permitted items, so as to find the `count` best of users like the sample."""
        assert sample.vectors is not None
        keys, queries = self._keys(), sample.vectors.numpy()
        items = np.flatnonzero(rules.permitted)
        index = Index(keys[items := items[_in_reach(keys[items], queries, count)]])
        if len(items) >= MIN_ITEMS:
            cells = isqrt(len(items)) // 4
            index = Index.built(index.vectors, cells).tuned(queries, 2 * count, CELL_RECALL)
        self.indexes[rules.digest] = Reach(items, index)

    def save_indexes(self, folder: Path) -> None:
        for digest, (items, index) in self.indexes.items():
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{digest}.npy", items)
            if index.cells:
                index.save(folder / f"{digest}.faiss")

    def load_index(self, rules: ItemFilter, folder: Path) -> None:
        if rules.digest not in self.indexes and (file := folder / f"{rules.digest}.npy").exists():
            vectors, cells = self._keys()[items := np.load(file)], file.with_suffix(".faiss")
            index = Index.loaded(vectors, cells) if cells.exists() else Index(vectors)
            self.indexes[rules.digest] = Reach(items, index)

    @torch.inference_mode()
    def _keys(self) -> np.ndarray:
        assert isinstance(self.model, InnerProduct)
        return self.model.keys().numpy()


def _in_reach(keys: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """The rows of `keys` that hold nearly all of the `count` best of users like these."""
    best, scores = Index(keys).search(queries, count)
    # A user's score of an item, less that of their last best one, is a product too.
    users = np.hstack([queries, -scores[:, -1:]])
    mean, covariance = users.mean(axis=0), np.cov(users.T, ddof=0).astype(np.float32)
    variances = np.einsum("nd,nd->n", keys @ covariance[:-1, :-1], keys)
    variances += 2 * keys @ covariance[:-1, -1] + covariance[-1, -1]
    order = np.argsort(
        -(keys @ mean[:-1]) - SPREADS * np.sqrt(variances.clip(min=0)), kind="stable"
    )
    needed = np.quantile(np.argsort(order)[best], REACH_RECALL)
    return np.sort(order[: int(max(needed + 1, LEAST_SHARE * len(keys)))])


def _first(
    best: Callable[[np.ndarray, int], np.ndarray],
    rows: np.ndarray,
    eligible: Eligibility,
    count: int,
    deeper: int = 2,
) -> np.ndarray:
    """[rows, count]: the first eligible items of `best(rows, depth)`, padded with UNKNOWN.

    Few users have seen many of their best items, and only for those does it look deeper.
    """
    excluded = sum(int(events.lengths.max(initial=0)) for events in eligible.excluded)
    depth = min(count * deeper, count + excluded)
    items, found = best(rows, depth), np.full((len(rows), count), UNKNOWN, np.int32)
    items = np.where(eligible.of(items), items, UNKNOWN)
    first = np.argsort(items == UNKNOWN, axis=1, kind="stable")[:, :count]
    found[:, : first.shape[1]] = np.take_along_axis(items, first, 1)
    has_more = items.shape[1] == depth < count + excluded
    if has_more and len(short := np.flatnonzero(found[:, -1] == UNKNOWN)):
        found[short] = _first(best, rows[short], eligible.take(short), count, 4 * deeper)
    return found


def _shared(
    order: np.ndarray, starts: np.ndarray, stops: np.ndarray, rows: np.ndarray, depth: int
) -> np.ndarray:
    lengths = (stops - starts)[rows]
    positions, mask = padded_ranges(starts[rows], lengths, min(depth, lengths.max()))
    return np.where(mask, order[positions], UNKNOWN)
