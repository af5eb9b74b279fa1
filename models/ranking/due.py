"""When a user will run out of each item that they take again and again. B: users, P: candidates."""

from dataclasses import replace

import numpy as np

from models.data.histories import SECONDS_PER_DAY, Histories
from models.features.repeats import Pairs

LAPSED_AFTER = 5  # mean intervals past its day, an item is no longer due: the user has given it up
REGULAR = 1.5  # the longest interval over the shortest, at most
LEAST_CHANCE = 0.1  # of an item that is not bought regularly


def due_items(clicks: Histories, span: range, only_regular: bool = False) -> Histories:
    """Each row's items that may run out before the span's end, with their due day as their time.

    That is once the user's shortest interval between two days with the item has passed again.
    Its day goes by their mean interval, and is the span's last at the latest.
    """
    daily = clicks.once_a_day
    own, days = Pairs(daily), daily.times // SECONDS_PER_DAY
    today, stop = span.start // SECONDS_PER_DAY, span.stop // SECONDS_PER_DAY
    gaps, starts = np.diff(days[own.order], prepend=0), np.flatnonzero(own.opens)
    shortest = np.minimum.reduceat(np.where(own.opens, np.inf, gaps), starts)
    longest = np.maximum.reduceat(np.where(own.opens, 0, gaps), starts)
    last, count = days[own.last], own.total() - 1
    mean = np.rint((last - days[own.first]) / count.clip(min=1))
    is_due = (last + shortest < stop) & (last + (1 + LAPSED_AFTER) * mean >= today)
    if only_regular:
        is_due &= (
            (count > 1) & (longest <= REGULAR * shortest) & (last + REGULAR * longest >= today)
        )
    times, kept = np.zeros_like(daily.times), np.zeros(len(days), bool)
    times[own.last], kept[own.last] = np.minimum(last + mean, stop - 1) * SECONDS_PER_DAY, is_due
    return replace(daily, times=times).where(kept)


def are_due(
    histories: Histories, items: np.ndarray, chances: np.ndarray | None, span: range
) -> np.ndarray:
    """[B, P]. Two purchases may be chance, so an item must also be regular or likely."""
    rows, clicks = np.arange(len(items))[:, None], histories.clicks
    due = due_items(clicks, span).has(rows, items)
    if chances is None:
        return due
    return due & ((chances >= LEAST_CHANCE) | due_items(clicks, span, True).has(rows, items))
