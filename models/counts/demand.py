"""How each item's demand moves, and among whom.

Mostly shares and rates, so that what the ranker learns in one week holds in a busier one.
"""

import numpy as np

from models.counts.log import ITEM, Counted, Log, ages_of, decayed
from models.data.histories import SECONDS_PER_DAY

TREND_HALF_LIVES = (2, 14, 365)
SHARE_HALF_LIVES = (1, 2, 4, 10, 30, 120)
MOMENT = 0.15  # the half-life of the very latest demand: half an hour for a horizon of one day
RATE_HALF_LIVES = (3, 20)
FAINT = 0.1  # keeps the logarithm of an item that nobody clicks any more finite
PRIOR_EVENTS, PRIOR_INTERVALS = 5, 3
TRENDING = ("week_share", "share_moment", "first_rate_3", "share_30")
TRENDING_ITEMS, ACTIVE_ITEMS = 1000, 2000


def count_demand(log: Log) -> Counted:
    features = {f"trend_{h}": np.log(FAINT + log.users(h)) for h in TREND_HALF_LIVES}
    features |= _shares(log) | _rates(log) | _life(log)
    features["click_share"] = _log_rate(log, log.histories.items, log.histories.clicked)
    counted: Counted = {ITEM + name: each.astype(np.float32) for name, each in features.items()}
    for name in TRENDING:
        order = np.argsort(-features[name], kind="stable")
        counted[f"trending.{name}"] = order[~log.is_new[order]][:TRENDING_ITEMS].astype(np.int32)
    counted["active"] = log.most_active(ACTIVE_ITEMS)
    counted["repeat_share"] = _log_rate(log, log.daily.items, ~log.daily.is_first)
    return counted | {"interval": _intervals(log)} | _mean_ages(log)


def _log_share(log: Log, weights: np.ndarray) -> np.ndarray:
    return np.log((log.by_item(log.daily, weights) + FAINT) / (weights.sum(dtype=float) + 1))


def _shares(log: Log) -> dict[str, np.ndarray]:
    ages = log.ages(log.daily)
    found = {f"share_{h}": _log_share(log, decayed(ages, h)) for h in SHARE_HALF_LIVES}
    for short, long in zip(SHARE_HALF_LIVES, SHARE_HALF_LIVES[2:], strict=False):
        found[f"rise_{short}"] = found[f"share_{short}"] - found[f"share_{long}"]
    found["share_moment"] = _log_share(log, decayed(ages, MOMENT))
    found["week_share"] = _log_share(log, ages < 7)
    found["week_rise"] = found["week_share"] - _log_share(log, (ages >= 7) & (ages < 14))
    return found


def _rates(log: Log) -> dict[str, np.ndarray]:
    """Demand among users who came back; and by visit, of those new to the item and of the rest."""
    clicks, histories, found = log.daily, log.histories, {}
    is_back = clicks.times - histories.times[histories.offsets[clicks.rows]] > SECONDS_PER_DAY / 2
    # A large basket counts for less than its lines, as every user counts once in a metric.
    damping = np.bincount(clicks.visits).astype(np.float32)[clicks.visits] ** -0.5
    ages, first = log.ages(clicks), clicks.is_first
    for half_life in RATE_HALF_LIVES:
        weights = decayed(ages, half_life) * damping
        visits = np.bincount(clicks.rows, weights * damping, len(clicks))
        owners = log.by_item(clicks, (visits[clicks.rows] - weights * damping) * first).clip(min=0)
        others = (visits.sum() - owners).clip(min=0)
        new, again = (log.by_item(clicks, weights * kind) for kind in (first, ~first))
        usual = (again.sum() + FAINT) / (owners.sum() + 1)
        found[f"regulars_{half_life}"] = _log_share(log, weights * is_back)
        found[f"first_rate_{half_life}"] = np.log((new + FAINT) / (others + 1))
        found[f"repeat_rate_{half_life}"] = np.log((again + 1) / (owners * usual + 1))
    return found


def _life(log: Log) -> dict[str, np.ndarray]:
    """The time since an item's first and last event, and the mean log length of its users' logs."""
    histories, clicks, ages = log.histories, log.daily, log.ages(log.histories)
    idle = np.full(log.item_count, ages.max(initial=0))
    np.minimum.at(idle, histories.items, ages)
    weights = decayed(log.ages(clicks), 20)
    lengths = np.log(histories.lengths.clip(min=1))[clicks.rows]
    usual = (weights * lengths).sum() / max(weights.sum(), 1e-20)
    audience = (log.by_item(clicks, weights * lengths) + usual) / (log.by_item(clicks, weights) + 1)
    found = {"item_age": np.log1p(log.item_ages), "item_idle": np.log1p(idle * ~log.is_new)}
    return found | {"audience": audience, "is_new": log.is_new}


def _mean_ages(log: Log) -> Counted:
    """The log of the mean age of each item's events, and its mean over all events."""
    events = log.by_item(log.histories)
    ages = np.log1p(log.by_item(log.histories, log.ages(log.histories)) / events.clip(min=1))
    usual = [ages @ events / max(events.sum(), 1)]
    return {"mean_age": ages.astype(np.float32), "usual_age": np.array(usual, np.float32)}


def _intervals(log: Log) -> np.ndarray:
    """For each item, the mean log of the time between one user's clicks on it."""
    order = log.daily.by_item
    again, times = np.flatnonzero(~log.daily.is_first[order]), log.daily.times[order]
    intervals = np.log1p(ages_of(times[again - 1], times[again], log.horizon_days))
    items, usual = log.daily.items[order[again]], intervals.sum() / max(len(again), 1)
    sums, counts = (np.bincount(items, each, log.item_count) for each in (intervals, None))
    return ((sums + PRIOR_INTERVALS * usual) / (counts + PRIOR_INTERVALS)).astype(np.float32)


def _log_rate(log: Log, items: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The log of each item's share of `chosen` events over the usual share, smoothed."""
    if not chosen.any():
        return np.zeros(log.item_count, np.float32)
    hits, events = (np.bincount(items, each, log.item_count) for each in (chosen, None))
    return np.log((hits / chosen.mean() + PRIOR_EVENTS) / (events + PRIOR_EVENTS), dtype="f4")
