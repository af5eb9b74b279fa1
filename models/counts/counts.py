"""All that candidate sources and features know of the log. It holds no user's history."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.counts.attributes import Attributes
from models.counts.log import ITEM
from models.counts.sparse import SparseRows
from models.data.dataset import Dataset, Entities


@dataclass(frozen=True)
class Counts:
    users: Entities  # empty unless the user file has features
    items: Entities
    horizon_days: int
    now: int  # the time of the last event
    arrays: dict[str, np.ndarray]
    tables: dict[str, SparseRows]

    @cached_property
    def item_features(self) -> dict[str, np.ndarray]:
        return {k.removeprefix(ITEM): v for k, v in self.arrays.items() if k.startswith(ITEM)}

    @cached_property
    def item_attributes(self) -> Attributes:
        return Attributes.of(self.items.features)

    @cached_property
    def user_attributes(self) -> Attributes:
        return Attributes.of(self.users.features)

    @cached_property
    def new_items(self) -> np.ndarray:
        return np.flatnonzero(self.item_features["is_new"])


# (data, horizon in days) -> its counts. A night has stored some, and need not count them again.
CountsOf = Callable[[Dataset, int], Counts]
