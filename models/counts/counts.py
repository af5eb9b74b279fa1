"""All that candidate sources and features know of the log. It holds no user's history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from models.counts.attributes import Attributes
from models.counts.demand import count_demand
from models.counts.ease import count_ease
from models.counts.item_values import count_item_values
from models.counts.log import ITEM, Counted, Log
from models.counts.related import count_recent, count_together, count_transitions
from models.counts.segments import count_segments
from models.counts.sparse import SparseRows
from models.data.dataset import NONE, Dataset, Entities
from models.memory import return_freed_pages
from models.parallel import in_threads

SIDE_BY_SIDE_EVENTS = 3_000_000  # each counter needs several times the memory of the log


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
Counter = Callable[[Dataset, int], Counts]


def count_data(data: Dataset, horizon_days: int) -> Counts:
    """Count the items that have an event, and the data's new items."""
    data = data.continuing()
    users = data.users if data.users.features.names else NONE
    items = data.items.joined(data.new_items)
    log = Log(data.histories.uncached(), len(items), horizon_days)
    blank = Counts(users, items, horizon_days, log.now, {}, {})
    counters: list[Callable[[Log], Counted]] = [
        count_recent,
        count_together,
        count_demand,
        count_transitions,
        count_ease,
        partial(count_item_values, attributes=blank.item_attributes),
        partial(count_segments, attributes=blank.user_attributes),
    ]
    at_once = len(counters) if len(log.histories.items) < SIDE_BY_SIDE_EVENTS else 1
    found: Counted = {}
    for start in range(0, len(counters), at_once):
        for each in in_threads(lambda counter: counter(log), counters[start : start + at_once]):
            found |= each
        return_freed_pages()
    return replace(
        blank,
        arrays={name: each for name, each in found.items() if isinstance(each, np.ndarray)},
        tables={name: each for name, each in found.items() if isinstance(each, SparseRows)},
    )
