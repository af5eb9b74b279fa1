"""Sparse matrices whose operations cost what the rows hold, however many columns there are.

R: rows, W: values in an entry.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from models.compiled import compiled
from models.data.histories import Histories, offsets_of
from models.data.vocabulary import UNKNOWN

ENTRIES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class SparseRows:
    """Row r has the entries `offsets[r]:offsets[r + 1]`, each a column and W values."""

    offsets: np.ndarray  # [R + 1] int64
    columns: np.ndarray  # [entries] int32
    values: np.ndarray  # [entries, W] float32
    column_count: int

    @classmethod
    def of(
        cls, offsets: np.ndarray, columns: np.ndarray, values: list[np.ndarray], column_count: int
    ) -> Self:
        stacked = np.stack(values, axis=1, dtype=np.float32)
        return cls(offsets.astype(np.int64), columns.astype(np.int32), stacked, column_count)

    @classmethod
    def of_events(cls, events: Histories, weights: list[np.ndarray], item_count: int) -> Self:
        return cls.of(events.offsets, events.items, weights, item_count)

    @classmethod
    def of_dense(cls, columns: np.ndarray, values: np.ndarray, column_count: int) -> Self:
        """From `values` [R, columns]."""
        offsets = np.arange(len(values) + 1) * len(columns)
        return cls.of(offsets, np.tile(columns, len(values)), [values.ravel()], column_count)

    @classmethod
    def of_pairs(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        order, lengths = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=shape[0])
        return cls.of(offsets_of(lengths), columns[order], [values[order]], shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def __matmul__(self, table: "SparseRows") -> "SparseRows":
        """For each row, the sum of the rows of `table` that it names, in each of W weightings."""
        return self._summed(table.offsets[self.columns], table.offsets[self.columns + 1], table)

    def with_values(self, values: list[np.ndarray]) -> Self:
        return replace(self, values=np.stack(values, axis=1, dtype=np.float32))

    def totals(self) -> np.ndarray:  # -> [W, R]
        rows = self.rows
        return np.stack([np.bincount(rows, v, len(self)) for v in self.values.T], dtype=np.float32)

    def at(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """[N, any] -> [W, N, any]: the values in all rows, or in `rows` [N]; 0 where none is."""
        rows = np.arange(len(self)) if rows is None else rows
        wanted = rows.astype(np.int64), np.ascontiguousarray(columns, np.int32)
        return _look_up(self.offsets, self.columns, self.values, self.column_count, *wanted)

    def best(
        self, count: int, permitted: np.ndarray, excluded: list[Histories]
    ) -> np.ndarray:  # -> [W, R, count]
        """The columns of each row's highest values above 0, in no order, padded with UNKNOWN."""
        entries = self._best_entries(np.full(len(self), count), permitted, excluded)
        if not len(self.columns):
            return entries.astype(np.int32)
        return np.where(entries >= 0, self.columns[entries], UNKNOWN)

    def pruned(self, counts: np.ndarray) -> "SparseRows":
        """Only the `counts` [R] entries of each row whose first value is highest."""
        if (np.diff(self.offsets) <= counts).all() and (self.values[:, 0] > 0).all():
            return self
        entries = self._best_entries(counts, np.ones(self.column_count, bool), [])[0]
        offsets, kept = offsets_of((entries >= 0).sum(axis=1)), entries[entries >= 0]
        return SparseRows(offsets, self.columns[kept], self.values[kept], self.column_count)

    def plus(self, other: "SparseRows", width: int) -> "SparseRows":
        """The `width` best entries in each row of the sum."""
        both = SparseRows(
            np.append(self.offsets, other.offsets[1:] + len(self.columns)),
            np.append(self.columns, other.columns),
            np.concatenate([self.values, other.values]),
            self.column_count,
        )
        pairs = np.arange(len(both)).reshape(2, -1).T.ravel()
        picks = SparseRows.of(np.arange(len(self) + 1) * 2, pairs, [np.ones(len(pairs))], len(both))
        ranges = both.offsets[pairs], both.offsets[pairs + 1]
        return picks.best_of_sums(*ranges, both, np.full(len(self), width))

    def best_of_sums(
        self, starts: np.ndarray, stops: np.ndarray, table: "SparseRows", counts: np.ndarray
    ) -> "SparseRows":
        """The `counts` [R] best entries in each row of `sums_in_blocks`."""
        blocks = self.sums_in_blocks(starts, stops, table, counts.max())
        parts = [sums.pruned(counts[rows]) for rows, sums in blocks]
        return SparseRows(
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
            table.column_count,
        )

    def sums_in_blocks(
        self, starts: np.ndarray, stops: np.ndarray, table: "SparseRows", row_cost: int
    ) -> Iterator[tuple[slice, "SparseRows"]]:
        """As `self @ table`, but each entry names a range of the table's entries.

        It gives a few rows at a time, so memory is bounded. The caller needs `row_cost` for each.
        """
        work = offsets_of(stops - starts)[self.offsets] + np.arange(len(self) + 1) * row_cost
        cuts = np.searchsorted(work, np.arange(0, work[-1], ENTRIES_AT_ONCE))
        for first, stop in pairwise(np.unique([0, *cuts, len(self)])):
            own = slice(self.offsets[first], self.offsets[stop])
            offsets = self.offsets[first : stop + 1] - own.start
            part = SparseRows(offsets, self.columns[own], self.values[own], self.column_count)
            yield slice(first, stop), part._summed(starts[own], stops[own], table)

    def _summed(self, starts: np.ndarray, stops: np.ndarray, table: "SparseRows") -> "SparseRows":
        ranges = starts.astype(np.int64), stops.astype(np.int64)
        room = np.diff(offsets_of(stops - starts)[self.offsets]).clip(max=table.column_count).sum()
        arrays = table.columns, table.values, table.column_count
        offsets, columns, sums = _sum_ranges(self.offsets, self.values, *ranges, *arrays, room)
        return SparseRows(offsets, columns, sums, table.column_count)

    def _best_entries(
        self, counts: np.ndarray, permitted: np.ndarray, excluded: list[Histories]
    ) -> np.ndarray:
        rows = np.concatenate([np.zeros(0, np.int32), *(each.rows for each in excluded)])
        items = np.concatenate([np.zeros(0, np.int32), *(each.items for each in excluded)])
        barred = SparseRows.of_pairs(rows, items, rows, (len(self), self.column_count))
        own, counts = (self.offsets, self.columns, self.values), counts.astype(np.int64)
        found = np.full((self.values.shape[1], len(self), counts.max(initial=0)), -1)
        _find_best(*own, counts, permitted.copy(), barred.offsets, barred.columns, found)
        return found


@compiled
def _sum_ranges(
    offsets: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    column_count: int,
    room: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width, ends, count = weights.shape[1], np.zeros(len(offsets), np.int64), 0
    found, sums = np.empty(room, np.int32), np.empty((room, width), np.float32)
    entry_after = np.zeros(column_count, np.uint32)  # one past each column's latest entry
    for row in range(len(offsets) - 1):
        first = count
        for own in range(offsets[row], offsets[row + 1]):
            # Unsigned indexes spare each look-up the test for a negative one.
            for other in range(np.uint64(starts[own]), np.uint64(stops[own])):
                column, value = np.uint32(columns[other]), values[other, 0]
                if entry_after[column] > first:
                    entry = np.uint32(entry_after[column] - 1)
                    for w in range(width):
                        sums[entry, w] += weights[own, w] * value
                else:
                    found[count] = column
                    for w in range(width):
                        sums[count, w] = weights[own, w] * value
                    count += 1
                    entry_after[column] = count
        ends[row + 1] = count
    return ends, found[:count], sums[:count]


@compiled
def _look_up(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    column_count: int,
    rows: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    found = np.zeros((values.shape[1], wanted.shape[0], wanted.shape[1]), np.float32)
    entry_after = np.zeros(column_count + 1, np.uint32)  # the last stands for UNKNOWN
    for n in range(len(rows)):
        first, stop = offsets[rows[n]], offsets[rows[n] + 1]
        for entry in range(first, stop):
            entry_after[columns[entry]] = entry + 1
        for position in range(wanted.shape[1]):
            after = entry_after[wanted[n, position]]
            if first < after <= stop:
                for w in range(values.shape[1]):
                    found[w, n, position] = values[after - 1, w]
    return found


@compiled
def _find_best(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    permitted: np.ndarray,
    barred_offsets: np.ndarray,
    barred: np.ndarray,
    found: np.ndarray,
) -> None:
    """Keep each row's best entries in a heap, whose root is the one to beat."""
    heap, was_permitted = np.zeros(found.shape[2], np.float32), permitted.copy()
    for row in range(len(counts)):
        size = counts[row]
        for n in range(barred_offsets[row], barred_offsets[row + 1]):
            permitted[barred[n]] = False
        for w in range(values.shape[1] if size else 0):
            heap[:size] = 0
            entries = found[w, row]
            for entry in range(offsets[row], offsets[row + 1]):
                value = values[entry, w]
                if value > heap[0] and permitted[columns[entry]]:
                    node, child = 0, 1
                    while child < size:
                        child += child + 1 < size and heap[min(child + 1, size - 1)] < heap[child]
                        if heap[child] >= value:
                            break
                        heap[node], entries[node] = heap[child], entries[child]
                        node, child = child, 2 * child + 1
                    heap[node], entries[node] = value, entry
        for n in range(barred_offsets[row], barred_offsets[row + 1]):
            permitted[barred[n]] = was_permitted[barred[n]]
