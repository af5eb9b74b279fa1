"""Counting a log in two passes over its parts: sums by item, and then the tables that need those.

Each pass gives what adds up over the parts, so no process has to hold more than one of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from models.counts import related, segments
from models.counts.counts import Counts
from models.counts.demand import demand_of, sum_demand
from models.counts.ease import count_gram, ease_of
from models.counts.item_values import item_values_of
from models.counts.log import SLACK, Counted, Log
from models.counts.sparse import SparseRows
from models.counts.totals import HIGHEST, Sums, Totals, sum_users
from models.data.dataset import NONE, Dataset
from models.data.histories import Histories
from models.memory import return_freed_pages
from models.parallel import in_threads

SIDE_BY_SIDE_EVENTS = 3_000_000  # each counter needs several times the memory of the log


def count_data(data: Dataset, horizon_days: int) -> Counts:
    """Count the items that have an event, and the data's new items, as one part."""
    data = data.continuing()
    blank = blank_counts(data, horizon_days, int(data.histories.times.max(initial=0)))
    log = log_of(blank, data.histories.uncached())
    totals = first_pass(blank, log)
    return finished(blank, totals, second_pass(blank, log, totals))


def blank_counts(data: Dataset, horizon_days: int, now: int) -> Counts:
    """The users and items that every part is counted in."""
    users = data.users if data.users.features.names else NONE
    return Counts(users, data.items.joined(data.new_items), horizon_days, now, {}, {})


def log_of(blank: Counts, histories: Histories, parts: int = 1) -> Log:
    return Log(histories, len(blank.items), blank.horizon_days, blank.now, parts)


def first_pass(blank: Counts, log: Log) -> Counted:
    by_segment = partial(segments.sum_segments, attributes=blank.user_attributes)
    return _run([sum_demand, sum_users, related.sum_together, by_segment], log)


def second_pass(blank: Counts, log: Log, sums: Counted) -> Counted:
    """`sums` is the first pass of all parts."""
    totals = Totals(split(sums)[0])
    counters: list[Callable[[Log], Counted]] = [
        related.count_recent,
        partial(related.count_together, totals=totals),
        related.count_transitions,
        partial(count_gram, totals=totals),
        partial(segments.count_segments, totals=totals, attributes=blank.user_attributes),
    ]
    return _run(counters, log)


def added(one: Counted, other: Counted) -> Counted:
    """A pass of two parts."""
    (arrays, tables), (more_arrays, more_tables), found = split(one), split(other), Counted()
    for name, array in arrays.items():
        join = np.maximum if name.startswith(HIGHEST) else np.add
        found[name] = join(array, more_arrays[name])
    for name, table in tables.items():
        width = related.WIDTH if name in related.TABLES else segments.WIDTH
        found[name] = table.plus(more_tables[name], SLACK * width)
    return found


def finished(blank: Counts, first: Counted, second: Counted) -> Counts:
    """From both passes of all parts."""
    totals, (sums, tables) = Totals(split(first)[0]), split(second)
    found = demand_of(totals) | related.related_of(tables, sums) | ease_of(totals, sums)
    found |= item_values_of(totals, blank.item_attributes)
    found |= segments.segments_of(totals, tables, blank.user_attributes)
    arrays, tables = split(found)
    return replace(blank, arrays=arrays, tables=tables)


def split(counted: Counted) -> tuple[Sums, dict[str, SparseRows]]:
    return (
        {name: each for name, each in counted.items() if isinstance(each, np.ndarray)},
        {name: each for name, each in counted.items() if isinstance(each, SparseRows)},
    )


def _run(counters: Sequence[Callable[[Log], Counted | Sums]], log: Log) -> Counted:
    at_once = len(counters) if len(log.histories.items) < SIDE_BY_SIDE_EVENTS else 1
    found: Counted = {}
    for start in range(0, len(counters), at_once):
        for each in in_threads(lambda counter: counter(log), counters[start : start + at_once]):
            found |= each
        return_freed_pages()
    return found
