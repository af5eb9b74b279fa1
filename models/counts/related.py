"""For each item, short lists of the items that its users also click.

A row's values are about the share of those users' clicks that each related item gets.
"""

import numpy as np

from models.counts.log import Counted, Log, ages_of, decayed
from models.counts.sparse import SparseRows
from models.counts.totals import Sums, Totals
from models.data.histories import Histories, offsets_of

WIDTH, WIDTH_PER_USER = 60, 10  # few users say little about an item, so its list is shorter
HISTORY = 300  # a user's latest items, which are the ones that count
AROUND = 40  # items on each side of one in a history
STEPS = {1: 0.4, 3: 0.3, 10: 0.3}  # a transition within so many clicks adds this weight
RECENT_CLICKS = 50
RECENT_HALF_LIVES = {"now": 1.5, "lately": 10}
PRIOR_USERS = 2
TABLES = ("after", "together", *RECENT_HALF_LIVES)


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


def sum_together(log: Log) -> Sums:
    return {"together": log.by_item(*_together(log))}


def _together(log: Log) -> tuple[Histories, np.ndarray]:
    clicks = log.latest.tail(HISTORY)
    return clicks, decayed(log.ages(clicks), 90) + 0.05


def count_together(log: Log, totals: Totals) -> Counted:
    """`together`: what the item's users clicked around the same time, over the months."""
    clicks, weights = _together(log)
    events, rows = np.arange(len(clicks.items)), clicks.rows
    starts = np.maximum(events - AROUND, clicks.offsets[rows])
    stops = np.minimum(events + AROUND + 1, clicks.offsets[rows + 1])
    # Damping the best sellers keeps them from filling every list.
    weights *= ((totals["together"] + 3) ** -0.4)[clicks.items]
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
    order = np.argsort(sources.items, kind="stable")
    starts, stops, shares = (
        np.stack([each.astype(kind, copy=False)[order] for each in part], axis=1)
        for part, kind in zip(zip(*ranges, strict=True), ("i4", "i4", "f4"), strict=True)
    )
    offsets, starts, stops = offsets_of(users * len(ranges)), starts.ravel(), stops.ravel()
    by_item = SparseRows(offsets, starts, shares.reshape(-1, 1), count)
    events = SparseRows.of_events(targets, [weights], count)
    return {
        name: by_item.best_of_sums(starts, stops, events, _widths(users) * log.slack),
        f"{name}.users": users,
        f"{name}.mass": np.asarray(mass),
        f"{name}.clicks": log.by_item(targets, weights),
    }


def _widths(users: np.ndarray) -> np.ndarray:
    return np.minimum(WIDTH_PER_USER * (users + 1), WIDTH)


def related_of(tables: dict[str, SparseRows], sums: Sums) -> Counted:
    """Each table with its sums turned into shares."""
    counted = Counted()
    for name in TABLES:
        users, mass, clicks = (sums[f"{name}.{each}"] for each in ("users", "mass", "clicks"))
        prior = PRIOR_USERS * mass.sum() / max(users.sum(), 1) + 1e-12
        table = tables[name].pruned(_widths(users))
        scales = (1 / (mass + prior)).astype(np.float32).repeat(np.diff(table.offsets))
        counted[name] = table.with_values([table.values[:, 0] * scales])
        counted[f"{name}.usual"] = (clicks / max(clicks.sum(), 1e-20)).astype(np.float32)
    return counted
