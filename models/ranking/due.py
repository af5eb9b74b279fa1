"""When a user will run out of each item that they take again and again."""

from dataclasses import replace

import numpy as np

from models.data.histories import SECONDS_PER_DAY, Histories
from models.features.repeats import Pairs

LAPSED_AFTER = 2  # intervals past its day, an item is no longer due: the user has given it up


def due_items(clicks: Histories, span: range) -> Histories:
    """Each row's items that are due before the span's end, with that day's start as their time.

    An item is due one purchase interval after its last click. The interval is the mean of the
    user's own, so it takes clicks on two days.
    """
    daily = clicks.once_a_day
    own, days = Pairs(daily), daily.times // SECONDS_PER_DAY
    gaps = own.total() - 1
    interval = np.rint((days[own.last] - days[own.first]) / gaps.clip(min=1)).astype(np.int64)
    due = (days[own.last] + interval) * SECONDS_PER_DAY
    lapses = due + LAPSED_AFTER * interval * SECONDS_PER_DAY
    times, is_due = np.zeros_like(daily.times), np.zeros(len(days), bool)
    times[own.last], is_due[own.last] = due, (gaps > 0) & (due < span.stop) & (lapses >= span.start)
    return replace(daily, times=times).where(is_due)
