"""For each item, short lists of the items that its users also click.

A row's values are about the share of those users' clicks that each related item gets.
"""

import numpy as np

from models.counts.log import Counted, Log, ages_of, decayed
from models.counts.sparse import SparseRows
from models.data.histories import Histories, offsets_of

WIDTH, WIDTH_PER_USER = 60, 10  # few users say little about an item, so its list is shorter
HISTORY = 300  # a user's latest items, which are the ones that count
AROUND = 40  # items on each side of one in a history
STEPS = {1: 0.4, 3: 0.3, 10: 0.3}  # a transition within so many clicks adds this weight
RECENT_CLICKS = 50
RECENT_HALF_LIVES = {"now": 1.5, "lately": 10}
PRIOR_USERS = 2


def count_transitions(log: Log) -> Counted:
    """`after`: what was clicked soon after the item."""
    clicks = log.daily.tail(2 * HISTORY)
    starts = np.arange(1, len(clicks.items) + 1, dtype=np.int32)
    ends = clicks.offsets[1:].astype(np.int32)[clicks.rows]
    weights = decayed(log.ages(clicks), 21) + 0.01
    gaps = ages_of(clicks.times, np.roll(clicks.times, -1), log.horizon_days)
    soon = (1 + gaps / 7) ** -0.5
    ranges = [(starts, np.minimum(starts + n, ends), soon * each) for n, each in STEPS.items()]
    return _table("after", log, clicks, ranges, clicks, weights)


def count_together(log: Log) -> Counted:
    """`together`: what the item's users clicked around the same time, over the months."""
    clicks = log.latest.tail(HISTORY)
    events, rows = np.arange(len(clicks.items)), clicks.rows
    starts = np.maximum(events - AROUND, clicks.offsets[rows])
    stops = np.minimum(events + AROUND + 1, clicks.offsets[rows + 1])
    weights = decayed(log.ages(clicks), 90) + 0.05
    # Damping the best sellers keeps them from filling every list.
    weights *= (log.by_item(clicks, weights)[clicks.items] + 3) ** -0.4
    share = (stops - starts + 3.0) ** -0.5
    ranges = [(starts, events, share), (events + 1, stops, share)]
    return _table("together", log, clicks, ranges, clicks, weights)


def count_recent(log: Log) -> Counted:
    """`now` and `lately`: what the item's users have clicked in the last days."""
    counted, seen = Counted(), log.histories.uncached().latest
    for name, half_life in RECENT_HALF_LIVES.items():
        clicks = log.latest.where(log.ages(log.latest) < 6 * half_life).tail(RECENT_CLICKS)
        own = seen.where(clicks.lengths[seen.rows] > 0).tail(HISTORY)
        since = ages_of(own.times, own.last_times[own.rows], log.horizon_days)
        taste = decayed(since, 12 * half_life) + 0.01
        taste /= np.sqrt(np.bincount(own.rows, taste) + 3)[own.rows]
        weights = decayed(log.ages(clicks), half_life) * clicks.event_weights**0.5
        weights /= np.sqrt(np.bincount(clicks.rows, weights) + 3)[clicks.rows]
        ranges = [(clicks.offsets[own.rows], clicks.offsets[own.rows + 1], taste)]
        counted |= _table(name, log, own, ranges, clicks, weights)
    return counted


def _table(
    name: str,
    log: Log,
    sources: Histories,
    ranges: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
    targets: Histories,
    weights: np.ndarray,
) -> Counted:
    """Relate the item of each event in `sources` to the `targets` in its ranges.

    A range is a start, a stop and a weight for each of those events.
    """
    count, users = log.item_count, log.by_item(sources)
    so_far = np.append(0, weights.cumsum(dtype=float))
    mass = sum(log.by_item(sources, share * (so_far[b] - so_far[a])) for a, b, share in ranges)
    prior = PRIOR_USERS * np.sum(mass) / max(users.sum(), 1) + 1e-12
    order = np.argsort(sources.items, kind="stable")
    starts, stops, shares = (
        np.stack([each.astype(kind, copy=False)[order] for each in part], axis=1)
        for part, kind in zip(zip(*ranges, strict=True), ("i4", "i4", "f4"), strict=True)
    )
    shares /= (mass + prior).repeat(users)[:, None]
    offsets, starts, stops = offsets_of(users * len(ranges)), starts.ravel(), stops.ravel()
    by_item = SparseRows(offsets, starts, shares.reshape(-1, 1), count)
    widths = np.minimum(WIDTH_PER_USER * (users + 1), WIDTH)
    table = by_item.best_of_sums(
        starts, stops, SparseRows.of_events(targets, [weights], count), widths
    )
    usual = log.by_item(targets, weights) / max(weights.sum(), 1e-20)
    return {name: table, f"{name}.usual": usual.astype(np.float32)}
