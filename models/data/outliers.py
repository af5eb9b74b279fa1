"""Find the events of crawlers and of bursts of new accounts, which would outweigh everyone else's.

Each limit follows from the log's own habits, so a log that is mostly new accounts, or that has
wholesale customers, keeps its events. docs/models.md gives the rules with examples.
"""

import numpy as np

from models.data.dataset import Dataset
from models.data.histories import SECONDS_PER_DAY, Histories, contains, pair_keys
from models.data.vocabulary import parts_of

# Nobody is a crawler with fewer events than this, or than this multiple of the median user's.
CRAWLER_EVENTS, CRAWLER_FACTOR = 50, 20
# The most that one user may have: of a usual day's events, and of the others' in the whole log.
DAY_SHARE, LOG_SHARE = 0.5, 0.25

NEW_DAYS = 7  # how long an account is new; in a young log, a third of the log's age
NEARBY_DAYS, USUAL_DAYS = 3, 28
MIN_BURST = 20  # accounts
# Fewer established users, or fewer visits of theirs, say nothing about what is usual.
MIN_ESTABLISHED, MIN_WEEKS_VISITS = 30, 50
MIN_RATIO = 0.25  # of new accounts' events to established users': always counted as usual
# How many times the usual ratio makes a burst, on one item and on one day.
ITEM_FACTOR, DAY_FACTOR = 10, 4


def without_outliers(data: Dataset, parts: int = 1) -> Dataset:
    """The data in the order of `continuing`, without the outliers and ids that only they had.

    Each part of the users is judged by itself, as it is where no process holds the whole log.
    """
    data = data.continuing()
    ends = np.searchsorted(parts_of(data.users.vocabulary.ids, parts), np.arange(1, parts))
    each_part = np.split(np.arange(len(data.histories)), ends)
    found = np.concatenate([find_outliers(data.histories.take(rows)) for rows in each_part])
    return data.with_histories(data.histories.where(~found)).continuing() if found.any() else data


def find_outliers(histories: Histories) -> np.ndarray:
    """A mask over the events. A burst is sampled by row, so the rows' order must say nothing."""
    if not len(histories.items):
        return np.zeros(0, bool)
    found = _crawlers(histories.uncached())
    found[~found] = _bursts(histories.where(~found))
    return found


def _days(histories: Histories) -> np.ndarray:
    """For each event, the number of its day among the days that have events."""
    days = histories.times // SECONDS_PER_DAY
    days -= days.min()
    return (np.cumsum(np.bincount(days) > 0, dtype=np.int32) - 1)[days]


def _median(counts: np.ndarray) -> int:
    """The lower median of the counts above 0, so that one of two users cannot set it."""
    return int(np.quantile(counts[counts > 0], 0.5, method="lower")) if counts.any() else 0


def _crawlers(histories: Histories) -> np.ndarray:
    """A user's days that rival a whole usual day, and all of a user who rivals the whole log."""
    days, visits = _days(histories), histories.visits
    sizes, busiest = np.bincount(visits), np.zeros(len(histories), np.int64)
    np.maximum.at(busiest, histories.rows[np.cumsum(sizes) - 1], sizes)
    is_long = (sizes > max(CRAWLER_EVENTS, CRAWLER_FACTOR * _median(busiest)))[visits]
    usual_day = _median(np.bincount(days[~is_long])[-USUAL_DAYS:])
    is_flood = is_long & (sizes > DAY_SHARE * usual_day)[visits]

    totals = histories.count(~is_flood)
    is_heavy = totals > max(CRAWLER_EVENTS, CRAWLER_FACTOR * _median(totals))
    is_heavy &= totals > LOG_SHARE * totals[~is_heavy].sum()
    return is_flood | is_heavy[histories.rows]


def _bursts(histories: Histories) -> np.ndarray:
    """New accounts' events beyond what the established users' events lead one to expect."""
    days, rows = _days(histories), histories.rows
    is_new = days - days[histories.offsets[rows]] < (days // 3).clip(1, NEW_DAYS)
    opens_visit = np.diff(histories.visits, prepend=-1) > 0

    def by_day(events: np.ndarray) -> np.ndarray:
        return np.bincount(days[events], minlength=days.max() + 1)

    established = by_day(~is_new)
    ratio = np.maximum(_usual(by_day(is_new) / established.clip(min=1)), MIN_RATIO)
    comes_of_age = np.diff(is_new.astype(np.int8), prepend=1) < 0
    ratio[by_day(comes_of_age).cumsum() < MIN_ESTABLISHED] = np.inf
    pushing = _pushing(histories, days, is_new, ratio)

    is_new &= ~pushing
    new, established = by_day(is_new), np.maximum(established, _usual(established)).clip(min=1)
    weeks_visits = np.convolve(by_day(opens_visit & ~is_new & ~pushing), np.ones(7))[: len(new)]
    is_burst = (
        (new > DAY_FACTOR * established * ratio.clip(min=1))
        & (by_day(opens_visit & is_new) >= MIN_BURST)
        & (weeks_visits >= MIN_WEEKS_VISITS)
    )
    kept_rows = np.where(is_burst, ratio * established / new.clip(min=1), 1) * len(histories)
    return pushing | (is_new & (rows >= kept_rows[days]))


def _pushing(
    histories: Histories, days: np.ndarray, is_new: np.ndarray, ratio: np.ndarray
) -> np.ndarray:
    """The events with which new accounts push an item that the established users do not click.

    `ratio` is, by day, the usual number of new accounts' events for each established user's.
    """
    keys, rows = pair_keys(histories.items, days), histories.rows
    by_new = np.sort(keys[is_new & histories.is_first])
    by_established = np.sort(keys[~is_new & histories.clicked])
    cells = np.unique(keys[is_new])

    def nearby(events: np.ndarray) -> np.ndarray:
        first = np.searchsorted(events, cells - NEARBY_DAYS)
        return np.searchsorted(events, cells + NEARBY_DAYS, side="right") - first

    expected = ratio[cells & 0xFFFFFFFF] * (nearby(by_established) + 1)
    pushed = cells[nearby(by_new) >= np.maximum(ITEM_FACTOR * expected, MIN_BURST)]
    is_push = is_new & contains(pushed, keys)
    # An account that grows old does not thereby earn a say on the items that it pushed.
    is_push |= contains(
        np.unique(pair_keys(rows[is_push], histories.items[is_push])),
        pair_keys(rows, histories.items),
    )
    does_little_else = 2 * histories.count(is_push) >= histories.lengths
    return is_push | does_little_else[rows]


def _usual(by_day: np.ndarray) -> np.ndarray:
    """For each day, the median of the days before it. The first day has its own value."""
    earlier = np.lib.stride_tricks.sliding_window_view(
        np.concatenate([np.full(USUAL_DAYS - 1, np.nan), by_day[:1], by_day[:-1]]), USUAL_DAYS
    )
    return np.nanmedian(earlier, axis=1)
