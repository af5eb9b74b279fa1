"""A model's best items of a very large catalogue, found by an index. B: users."""

import threading
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np
from torch import Tensor

from models.base import InnerProduct, Model
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.ranking.eligibility import Eligibility
from models.ranking.index import Index

MIN_ITEMS, MIN_USERS = 200_000, 1024  # below either, scoring every item is as quick
# It is tuned on few users, so it aims above the 0.98 that the others are to get.
WANTED_RECALL, RECALL_USERS = 0.995, 64
_building = threading.Lock()


class Retriever(NamedTuple):
    items: np.ndarray  # the permitted ones, which the index holds
    tuned: Index

    def best(self, queries: Tensor, eligible: Eligibility, count: int) -> np.ndarray:
        """[B, count] eligible items, padded with UNKNOWN."""
        spare = sum(int(events.lengths.max()) for events in eligible.excluded)
        depth = min(count + spare, len(self.items))
        found, _ = self.tuned.search(queries.numpy(), depth)
        if (short := (found == UNKNOWN).any(axis=1)).any():  # their cells hold too few
            found[short] = Index(self.tuned.vectors).search(queries.numpy()[short], depth)[0]
        items = self.items[found]
        items[~eligible.of(items)] = UNKNOWN
        first = np.argsort(items == UNKNOWN, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(items, first, 1)


class Retrievers:
    """A model's indexes, one for each set of permitted items. The weights must not change."""

    def __init__(self, model: Model) -> None:
        self.model, self._indexes = model, dict[bytes, Index]()

    @cached_property
    def keys(self) -> Tensor:
        assert isinstance(self.model, InnerProduct)
        return self.model.keys()

    def for_users(
        self, histories: Histories, rows: np.ndarray, permitted: np.ndarray, count: int
    ) -> Retriever | None:
        """One that is tuned on a sample of these rows, if an index pays."""
        model, items = self.model, np.flatnonzero(permitted)
        is_large = len(items) >= MIN_ITEMS and len(rows) >= MIN_USERS
        if not (is_large and model.device.type == "cpu" and isinstance(model, InnerProduct)):
            return None
        with _building:
            if (key := permitted.tobytes()) not in self._indexes:
                vectors = self.keys.numpy()[slice(None) if permitted.all() else items]
                self._indexes[key] = Index.built(vectors, isqrt(len(items)) // 4)
        sample = histories.take(rows[:: -(-len(rows) // RECALL_USERS)])
        depth = count + int(np.median(sample.lengths))
        index = self._indexes[key].tuned(model.queries(sample).numpy(), depth, WANTED_RECALL)
        return Retriever(items, index) if index.cells else None
