"""Where a model's best items of the whole catalogue lie, without scoring them all. B: users."""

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
        spare = sum(int(events.lengths.max()) for events in eligible.excluded)
        if query.shared_scores is not None:
            orders = self._in_order(query.shared_scores.numpy(), rules, policy)
            items = np.unique(np.concatenate([[UNKNOWN], *(e[: count + spare] for e in orders)]))
            return np.tile(items.astype(np.int32), (len(query.histories), 1))
        if policy.per_category or query.vectors is None or rules.digest not in self.indexes:
            return None
        index, vectors = self.indexes[rules.digest], query.vectors.numpy()
        found, _ = index.search(vectors, depth := min(count + spare, len(index.vectors)))
        if (short := (found == UNKNOWN).any(axis=1)).any():  # their cells hold too few
            found[short] = Index(index.vectors).search(vectors[short], depth)[0]
        items = np.flatnonzero(rules.permitted).astype(np.int32)[found]
        items[~eligible.of(items)] = UNKNOWN
        first = np.argsort(items == UNKNOWN, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(items, first, 1)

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
        vectors, depth = self._keys(rules), count + int(np.median(sample.histories.lengths))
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
