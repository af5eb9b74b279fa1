"""Many users' events in flat arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.data.vocabulary import UNKNOWN

SECONDS_PER_DAY = 86_400
OLDEST_WEIGHT = 0.1
MARKS = 3
NOT_RETURNED = np.iinfo(np.int64).min


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    return np.cumsum(offsets, out=offsets)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for every pair, joined."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def padded_ranges(
    starts: np.ndarray, lengths: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same ranges as rows of a matrix, padded with 0 on the right, and their mask."""
    steps = np.arange(columns)
    mask = steps < lengths[..., None]
    return np.where(mask, starts[..., None] + steps, 0), mask


def contains(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if not len(sorted_keys):
        return np.zeros(keys.shape, bool)
    positions = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return sorted_keys[positions] == keys


def pair_keys(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One sortable integer for each (row, item)."""
    return (rows.astype(np.int64) << 32) + items


def _closes_run(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the next, or is the last."""
    return np.append(values[:-1] != values[1:], True)[: len(values)]


@dataclass(frozen=True)
class Histories:
    """Row r is user `users[r]`, whose events, old to new, lie at `offsets[r]:offsets[r + 1]`."""

    users: np.ndarray
    offsets: np.ndarray
    items: np.ndarray
    clicked: np.ndarray
    times: np.ndarray  # in seconds, by the project's clock: see local_time.py
    weights: np.ndarray | None = None  # by the event's type; None: all weigh 1
    baskets: np.ndarray | None = None  # equal within a basket; None: a basket is a user's day
    # For a non-click that was a click until a return took it back, the later time of that return.
    # For a return of an item with no earlier event, its own time. None: all are NOT_RETURNED.
    return_times: np.ndarray | None = None
    values: np.ndarray | None = None  # each event's money, or NaN; None: no event has any

    @classmethod
    def empty(cls) -> "Histories":
        return cls(
            np.zeros(0, "i4"), np.zeros(1, "i8"), *(np.zeros(0, k) for k in ("i4", "?", "i8"))
        )

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each event."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @cached_property
    def clicks(self) -> "Histories":
        return self.where(self.clicked)

    @property
    def days_back(self) -> np.ndarray:
        """For each event, the whole days from it to the last event of all."""
        return (self.times.max(initial=0) - self.times) // SECONDS_PER_DAY

    @cached_property
    def marks(self) -> np.ndarray:
        """[events, MARKS]: whether it is a non-click, its log weight, whether it opens a basket."""
        baskets = self.times // SECONDS_PER_DAY if self.baskets is None else self.baskets
        opens = (np.diff(baskets, prepend=0) != 0) | (np.diff(self.rows, prepend=-1) != 0)
        return np.stack(
            [~self.clicked, np.log(self.event_weights), opens], axis=1, dtype=np.float16
        )

    @property
    def event_weights(self) -> np.ndarray:
        return np.ones(len(self.items), np.float32) if self.weights is None else self.weights

    @property
    def is_return(self) -> np.ndarray:
        """For each event, whether it is a return of something bought before the log began."""
        if self.return_times is None:
            return np.zeros(len(self.times), bool)
        return self.return_times == self.times

    @cached_property
    def visits(self) -> np.ndarray:
        """For each event, a number that counts up with each row and each day."""
        new_day = np.diff(self.times // SECONDS_PER_DAY, prepend=0) != 0
        return np.cumsum(new_day | (np.diff(self.rows, prepend=-1) != 0)) - 1

    @cached_property
    def visit_sizes(self) -> np.ndarray:
        """For each event, how many its visit has."""
        return np.bincount(self.visits)[self.visits]

    @cached_property
    def last_times(self) -> np.ndarray:
        """For each row that has an event, the time of its last."""
        return np.append(self.times, 0)[self.offsets[1:] - 1]

    @cached_property
    def by_item(self) -> np.ndarray:
        """The events in order of row, item and time."""
        return np.argsort(pair_keys(self.rows, self.items), kind="stable")

    @cached_property
    def is_first(self) -> np.ndarray:
        """For each event, whether it is its row's first on the item."""
        return self._by_event(np.roll(self._closes_pair, 1))

    @cached_property
    def latest(self) -> "Histories":
        """Each row's last event on each item."""
        return self.where(self._by_event(self._closes_pair))

    @cached_property
    def once_a_day(self) -> "Histories":
        """Each row's last event on each item and day."""
        closes_day = _closes_run(self.times[self.by_item] // SECONDS_PER_DAY)
        return self.where(self._by_event(closes_day | self._closes_pair))

    @cached_property
    def _closes_pair(self) -> np.ndarray:
        """For each event in `by_item`, whether it is its row's last on the item."""
        return _closes_run(self.items[self.by_item]) | _closes_run(self.rows)

    @cached_property
    def _pairs(self) -> np.ndarray:
        return np.sort(pair_keys(self.rows, self.items))

    def _by_event(self, by_item: np.ndarray) -> np.ndarray:
        flags = np.empty_like(by_item)
        flags[self.by_item] = by_item
        return flags

    def uncached(self) -> "Histories":
        """The same arrays, without what has been derived from them: several times their size."""
        return replace(self)

    def before_returns(self, since: np.ndarray | int) -> "Histories":
        """The same events, as if nothing had been sent back from a time on: one, or each row's."""
        if self.return_times is None:
            return self
        since = np.repeat(np.broadcast_to(since, len(self)), self.lengths)
        stands = (self.return_times >= since) & ~self.is_return
        return_times = np.where(stands, NOT_RETURNED, self.return_times)
        return replace(self, clicked=self.clicked | stands, return_times=return_times)

    def has(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each row holds an event on the item beside it."""
        return contains(self._pairs, pair_keys(rows, items))

    def last_time_on(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The time of each row's last event on the item beside it, or 0."""
        last = np.searchsorted(self._pairs, pair_keys(rows, items), side="right") - 1
        return np.append(self.times[self.by_item], 0)[np.where(self.has(rows, items), last, -1)]

    def count(self, events: np.ndarray) -> np.ndarray:
        """For each row, how many of its events the mask selects."""
        return np.diff(offsets_of(events)[self.offsets])

    def where(self, events: np.ndarray) -> "Histories":
        if events.all():
            return replace(self)
        return self._with_events(self.users, self.count(events), events)

    def take(self, rows: np.ndarray) -> "Histories":
        lengths = self.lengths[rows]
        if lengths.sum() == len(self.items) and (np.diff(rows) > 0).all():  # no event moves
            return replace(self, users=self.users[rows], offsets=offsets_of(lengths))
        return self._with_events(self.users[rows], lengths, ranges(self.offsets[rows], lengths))

    def between(self, first: np.ndarray | int, stop: np.ndarray) -> "Histories":
        """Each row's events from its position `first` up to, not including, `stop`."""
        spans = np.stack(np.broadcast_arrays(first, stop - first, self.lengths - stop), axis=1)
        inside = np.repeat(np.tile([False, True, False], len(self)), spans.ravel())
        return self._with_events(self.users, spans[:, 1], inside)

    def followed_by(self, rows: np.ndarray, items: np.ndarray, time: int) -> "Histories":
        """With one more basket at the end of some rows: a click on each item, in its row."""
        order = np.argsort(np.append(self.rows, rows), kind="stable")

        def longer(own: np.ndarray, value: np.ndarray | float) -> np.ndarray:
            return np.append(own, np.broadcast_to(value, len(rows)).astype(own.dtype))[order]

        lengths = self.lengths + np.bincount(rows, minlength=len(self))
        columns = longer(self.items, items), longer(self.clicked, True), longer(self.times, time)
        optional = (self.weights, 1), (self.baskets, -1), (self.return_times, NOT_RETURNED)
        given = (
            None if own is None else longer(own, value)
            for own, value in (*optional, (self.values, np.nan))
        )
        return Histories(self.users, offsets_of(lengths), *columns, *given)

    def distinct(self) -> "Histories":
        """Each row's first event on each item."""
        return self.where(self.is_first)

    def tail(self, count: int) -> "Histories":
        """Each row's last `count` events."""
        return self.between((self.lengths - count).clip(min=0), self.lengths)

    def padded(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's last `count` items as a matrix, padded with 0, and their mask."""
        lengths = np.minimum(self.lengths, count)
        events, mask = padded_ranges(self.offsets[1:] - lengths, lengths, count)
        return np.append(self.items, 0)[np.where(mask, events, -1)], mask

    def fading(self, count: int, half_life: float) -> tuple[np.ndarray, np.ndarray]:
        """As `padded`, with weights that halve every `half_life` events back from the newest."""
        items, mask = self.padded(count)
        back = mask.sum(axis=1, keepdims=True) - 1 - np.arange(count)
        return items, (mask * np.exp2(-back / half_life)).astype(np.float32)

    def favourites(self, count: int) -> np.ndarray:
        """[rows, count]: the items with most events, the later on a tie, padded with UNKNOWN."""
        keys = pair_keys(self.rows, self.items)[::-1]
        keys, since_last, events = np.unique(keys, return_index=True, return_counts=True)
        keys = keys[np.lexsort((since_last, -events, keys >> 32))]
        lengths = np.bincount(keys >> 32, minlength=len(self))
        positions, mask = padded_ranges(offsets_of(lengths)[:-1], lengths, count)
        return np.where(mask, np.append(keys, 0)[positions] & 0xFFFFFFFF, UNKNOWN).astype(np.int32)

    def count_latest(self, days: int) -> np.ndarray:
        """How many of each row's events fall in the `days` that end with its last."""
        last = self.times[self.offsets[1:][self.rows] - 1]
        return self.count(last - self.times < days * SECONDS_PER_DAY)

    def recency_weights(self, half_life_days: float | None) -> np.ndarray:
        """A weight for each event, with a mean of 1."""
        if half_life_days is None or not len(self.times):
            return np.ones(len(self.times), np.float32)
        half_lives = (self.times.max() - self.times) / (half_life_days * SECONDS_PER_DAY)
        weights = OLDEST_WEIGHT + (1 - OLDEST_WEIGHT) * np.exp2(-half_lives)
        return np.asarray(weights / weights.mean(), np.float32)

    def target_weights(self, half_life_days: float | None) -> np.ndarray:
        """What each event counts as a target in training, by its age and its type."""
        weights = self.recency_weights(half_life_days)
        if self.weights is None or not len(weights):
            return weights
        return weights * self.weights / (weights * self.weights).mean()

    def reindexed(self, user_map: np.ndarray, item_map: np.ndarray) -> "Histories":
        """The same rows in another vocabulary, without the events on items that it lacks."""
        moved = replace(self, users=user_map[self.users], items=item_map[self.items])
        return moved.where(moved.items != UNKNOWN)

    def _with_events(
        self, users: np.ndarray, lengths: np.ndarray, events: np.ndarray
    ) -> "Histories":
        columns = (self.items[events], self.clicked[events], self.times[events])
        optional = self.weights, self.baskets, self.return_times, self.values
        given = (None if each is None else each[events] for each in optional)
        return Histories(users, offsets_of(lengths), *columns, *given)
