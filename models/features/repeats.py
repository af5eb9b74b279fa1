"""How often, how lately and how regularly a user has clicked each of their own items."""

import numpy as np

from models.counts.counts import Counts
from models.counts.log import ages_of, decayed
from models.counts.sparse import SparseRows
from models.data.histories import Histories

HALF_LIVES, VISIT_HALF_LIVES = (7, 30, 120), (2, 8, 32)
PRIOR_INTERVALS = 1
REPEATS = (
    *("repeat", "repeat_count", "repeat_visits", "repeat_share"),
    *(f"repeat_{half_life}" for half_life in HALF_LIVES),
    *(f"visit_share_{half_life}" for half_life in VISIT_HALF_LIVES),
    *("since", "visits_since", "share_since_first", "gap", "last_gap", "due", "off_pace"),
    *("rate_30", "own_events", "own_events_7", "own_weight", "last_weight", "own_rank"),
)


class Pairs:
    """Events grouped into pairs of a user and an item, which are sorted by both."""

    def __init__(self, events: Histories) -> None:
        self.events, self.order = events, events.by_item
        self.opens = events.is_first[self.order]
        self.pair = np.cumsum(self.opens) - 1  # of each event in `order`
        self.first = self.order[self.opens]  # each pair's first event
        self.last = self.order[np.roll(self.opens, -1)]

    def total(self, weights: np.ndarray | None = None) -> np.ndarray:
        """For each pair, the sum of its events' weights, or their count."""
        ordered = None if weights is None else weights[self.order]
        return np.bincount(self.pair, ordered, len(self.last))


def repeats_of(counts: Counts, clicks: Histories) -> SparseRows:
    """[users, items] with the values REPEATS."""
    own = Pairs(daily := clicks.once_a_day)
    found = _frequency(counts, own) | _visits(own) | _intervals(counts, own)
    found |= _events(counts, Pairs(clicks))
    offsets = np.searchsorted(daily.rows[own.last], np.arange(len(clicks) + 1))
    values = [found[name] for name in REPEATS]
    return SparseRows.of(offsets, daily.items[own.last], values, len(counts.items))


def _frequency(counts: Counts, own: Pairs) -> dict[str, np.ndarray]:
    ages = ages_of(own.events.times, counts.now, counts.horizon_days)
    totals = {half_life: own.total(decayed(ages, half_life)) for half_life in HALF_LIVES}
    return {f"repeat_{half_life}": np.log1p(each) for half_life, each in totals.items()} | {
        "repeat": np.ones(len(own.last)),
        "repeat_count": np.log(own.total()),
        "repeat_share": counts.arrays["repeat_share"][own.events.items[own.last]],
        "since": np.log(2 + ages[own.last]),
        "rate_30": np.log1p(totals[30] * 30 / (ages[own.first].clip(max=60) + 7)),
    }


def _visits(own: Pairs) -> dict[str, np.ndarray]:
    """The share of the user's visits that held the item, of which the later ones count more."""
    daily, rows = own.events, own.events.rows[own.last]
    back = daily.visits[daily.offsets[1:][daily.rows] - 1] - daily.visits
    visits, found = back[daily.offsets[rows]] + 1, {}
    for half_life in VISIT_HALF_LIVES:
        every_visit = (1 - decayed(visits, half_life)) / (1 - 2 ** (-1 / half_life))
        shares = own.total(decayed(back, half_life)) / (every_visit + 0.5)
        found[f"visit_share_{half_life}"] = np.sqrt(shares)
    ranks = np.argsort(np.lexsort((-shares, rows))) - np.searchsorted(rows, rows)
    return found | {
        "repeat_visits": np.log(visits),
        "visits_since": np.log(2 + back[own.last]),
        "share_since_first": own.total() / (back[own.first] + 3),
        "own_rank": (1 + ranks) ** -0.5,
    }


def _intervals(counts: Counts, own: Pairs) -> dict[str, np.ndarray]:
    """The user's purchase interval, pulled towards the item's usual one, and whether it is due."""
    daily, times = own.events, own.events.times[own.order]
    gaps = np.log1p(ages_of(np.roll(times, 1), times, counts.horizon_days)) * ~own.opens
    prior = PRIOR_INTERVALS * counts.arrays["interval"][daily.items[own.last]]
    gap = (np.bincount(own.pair, gaps, len(own.last)) + prior) / (own.total() - 1 + PRIOR_INTERVALS)
    since = ages_of(daily.times[own.last], counts.now, counts.horizon_days)
    due = np.log1p(since + 3.5) - gap  # in the middle of the horizon
    return {"gap": gap, "last_gap": gaps[np.roll(own.opens, -1)], "due": due, "off_pace": abs(due)}


def _events(counts: Counts, own: Pairs) -> dict[str, np.ndarray]:
    """From every click, where the rest count one a day."""
    ages = ages_of(own.events.times, counts.now, counts.horizon_days)
    weights = own.events.event_weights
    return {
        "own_events": np.log1p(own.total()),
        "own_events_7": np.log1p(own.total(decayed(ages, 7))),
        "own_weight": np.log(own.total(weights) / own.total()),
        "last_weight": np.log(weights[own.last]),
    }
