"""Where a model's best items of the whole catalogue lie, without scoring them all. B: users."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from pathlib import Path

import numpy as np

from models.base import InnerProduct, Model, Query
from models.data.vocabulary import UNKNOWN
from models.eligibility import Eligibility
from models.ranking.index import Index
from models.ranking.rules import ItemFilter, Policy

MIN_ITEMS, MIN_USERS = 100_000, 20_000  # below either, scoring every item is as quick
# It is tuned on few users, so it aims above the 0.98 that the others are to get.
WANTED_RECALL, RECALL_USERS = 0.995, 128


class Search:
    """For one model, whose weights must not change."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.indexes: dict[str, Index] = {}  # by the digest of the permitted items, which it holds
        self._orders: dict[tuple[str, bool], list[np.ndarray]] = {}

    def shortlist(
        self, query: Query, eligible: Eligibility, rules: ItemFilter, policy: Policy, count: int
    ) -> np.ndarray | None:
        """Items [B, any] among which are each user's `count` best; None for every item."""
        if eligible.only is not None:
            own = eligible.only.latest
            return own.favourites(max(own.lengths.max(), 1))
        rows = np.arange(len(query.histories))
        if query.shared_scores is not None:
            orders = self._in_order(query.shared_scores.numpy(), rules, policy)
            return np.hstack([_first(partial(_shared, e), rows, eligible, count) for e in orders])
        if policy.per_category or query.vectors is None or rules.digest not in self.indexes:
            return None
        index, items = self.indexes[rules.digest], np.flatnonzero(rules.permitted)
        return _first(partial(_indexed, index, items, query.vectors.numpy()), rows, eligible, count)

    def _in_order(self, scores: np.ndarray, rules: ItemFilter, policy: Policy) -> list[np.ndarray]:
        """The permitted items of each section, best first."""
        if (key := (rules.digest, policy.per_category)) not in self._orders:
            order = np.argsort(-scores, kind="stable")
            orders = [order := order[rules.permitted[order]]]
            if policy.per_category:
                codes = rules.category_codes[order]
                orders = [order[(codes == 1 + n).any(axis=1)] for n in range(policy.sections)]
            self._orders[key] = orders
        return self._orders[key]

    def wants_index(self, rules: ItemFilter, policy: Policy) -> bool:
        is_plain = not (policy.per_category or policy.only_seen or rules.digest in self.indexes)
        on_cpu = isinstance(self.model, InnerProduct) and self.model.device.type == "cpu"
        return is_plain and on_cpu and rules.permitted.sum() >= MIN_ITEMS

    def build_index(self, rules: ItemFilter, sample: Query, count: int) -> None:
        """Index the permitted items, so as to find the `count` best of users like the sample."""
        assert sample.vectors is not None
        vectors, depth = self._keys(rules), 2 * count
        index = Index.built(vectors, isqrt(len(vectors)) // 4)
        if (tuned := index.tuned(sample.vectors.numpy(), depth, WANTED_RECALL)).cells:
            self.indexes[rules.digest] = tuned

    def save_indexes(self, folder: Path) -> None:
        for digest, index in self.indexes.items():
            index.save(folder / f"{digest}.faiss")

    def load_index(self, rules: ItemFilter, folder: Path) -> None:
        if rules.digest not in self.indexes and (file := folder / f"{rules.digest}.faiss").exists():
            self.indexes[rules.digest] = Index.loaded(self._keys(rules), file)

    def _keys(self, rules: ItemFilter) -> np.ndarray:
        assert isinstance(self.model, InnerProduct)
        return self.model.keys().detach().numpy()[rules.permitted]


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
    items, found = best(rows, count * deeper), np.full((len(rows), count), UNKNOWN, np.int32)
    items = np.where(eligible.of(items), items, UNKNOWN)
    first = np.argsort(items == UNKNOWN, axis=1, kind="stable")[:, :count]
    found[:, : first.shape[1]] = np.take_along_axis(items, first, 1)
    if items.shape[1] == count * deeper and len(short := np.flatnonzero(found[:, -1] == UNKNOWN)):
        found[short] = _first(best, rows[short], eligible.take(short), count, 4 * deeper)
    return found


def _shared(order: np.ndarray, rows: np.ndarray, depth: int) -> np.ndarray:
    return np.tile(order[:depth], (len(rows), 1))


def _indexed(
    index: Index, items: np.ndarray, vectors: np.ndarray, rows: np.ndarray, depth: int
) -> np.ndarray:
    found, _ = index.search(vectors[rows], depth := min(depth, len(items)))
    if (short := (found == UNKNOWN).any(axis=1)).any():  # their cells hold too few
        found[short] = Index(index.vectors).search(vectors[rows[short]], depth)[0]
    return items[found]
