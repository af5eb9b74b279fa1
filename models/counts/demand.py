"""How each item's demand moves, and among whom.

Mostly shares and rates, so that what the ranker learns in one week holds in a busier one.
"""

import numpy as np

from models.counts.log import ITEM, Counted, Log, ages_of, decayed
from models.counts.totals import Sums, Totals
from models.data.histories import SECONDS_PER_DAY

TREND_HALF_LIVES = (2, 14, 365)
SHARE_HALF_LIVES = (1, 2, 4, 10, 30, 120)
# Half-lives of the very latest demand. For a horizon of one day, 8 to 80 minutes.
MOMENTS = {"share_instant": 0.04, "share_moment": 0.15, "share_hours": 0.4}
LOYAL_VISITS = 3
RATE_HALF_LIVES = (3, 20)
FAINT = 0.1  # keeps the logarithm of an item that nobody clicks any more finite
PRIOR_EVENTS, PRIOR_INTERVALS = 5, 3
TRENDING = ("week_share", "share_moment", "first_rate_3", "share_30")
TRENDING_ITEMS, ACTIVE_ITEMS = 1000, 2000


def sum_demand(log: Log) -> Sums:
    histories, clicks, ages = log.histories, log.daily, log.ages(log.daily)
    spans = {f"share_{h}": h for h in SHARE_HALF_LIVES} | MOMENTS
    sums = {name: log.by_item(clicks, decayed(ages, h)) for name, h in spans.items()}
    weights, lengths = decayed(ages, 20), np.log(histories.lengths.clip(min=1))
    sums |= {
        "week": log.by_item(clicks, ages < 7),
        "week_before": log.by_item(clicks, (ages >= 7) & (ages < 14)),
        "audience": log.by_item(clicks, weights),
        "audience_lengths": log.by_item(clicks, weights * lengths[clicks.rows]),
        "clicks": log.by_item(histories, histories.clicked),
        "daily": log.by_item(clicks),
        "repeats": log.by_item(clicks, ~clicks.is_first),
    }
    return sums | _sum_visits(log) | _sum_arrivals(log) | {"intervals": _sum_intervals(log)}


def _sum_visits(log: Log) -> Sums:
    """Demand among users who came back; and by visit, of those new to the item and of the rest."""
    clicks, histories, sums = log.daily, log.histories, Sums()
    is_back = clicks.times - histories.times[histories.offsets[clicks.rows]] > SECONDS_PER_DAY / 2
    # A large basket counts for less than its lines, as every user counts once in a metric.
    damping = np.bincount(clicks.visits).astype(np.float32)[clicks.visits] ** -0.5
    ages, first = log.ages(clicks), clicks.is_first
    for h in RATE_HALF_LIVES:
        weights = decayed(ages, h) * damping
        visits = np.bincount(clicks.rows, weights * damping, len(clicks))
        sums |= {
            f"visits_{h}": visits.sum(keepdims=True),
            f"owners_{h}": log.by_item(clicks, (visits[clicks.rows] - weights * damping) * first),
            f"regulars_{h}": log.by_item(clicks, weights * is_back),
            f"new_{h}": log.by_item(clicks, weights * first),
            f"again_{h}": log.by_item(clicks, weights * ~first),
        }
    return sums


def _sum_arrivals(log: Log) -> Sums:
    """The latest demand that says most of the next visits: loyal users', and a visit's first."""
    clicks = log.daily
    ages, opens_visit = log.ages(clicks), np.diff(clicks.visits, prepend=-1) > 0
    is_loyal = (clicks.count(opens_visit) >= LOYAL_VISITS)[clicks.rows]
    return {
        "loyal": log.by_item(clicks, decayed(ages, 0.5) * is_loyal),
        "opening": log.by_item(clicks, decayed(ages, 0.7) * opens_visit),
    }


def _sum_intervals(log: Log) -> np.ndarray:
    """For each item, the logs of the times between one user's clicks on it."""
    order = log.daily.by_item
    again, times = np.flatnonzero(~log.daily.is_first[order]), log.daily.times[order]
    intervals = np.log1p(ages_of(times[again - 1], times[again], log.horizon_days))
    return np.bincount(log.daily.items[order[again]], intervals, log.item_count)


def demand_of(totals: Totals) -> Counted:
    features = {f"trend_{h}": np.log(FAINT + totals.users(h)) for h in TREND_HALF_LIVES}
    features |= _shares(totals) | _rates(totals) | _life(totals)
    features["click_share"] = _log_rate(totals["clicks"], totals["events"])
    arrays = {ITEM + name: each for name, each in features.items()}
    arrays["repeat_share"] = _log_rate(totals["repeats"], totals["daily"])
    arrays["interval"] = _mean(totals["intervals"], totals["repeats"], PRIOR_INTERVALS)
    events = totals["events"]
    arrays["mean_age"] = ages = np.log1p(totals["ages"] / events.clip(min=1))
    arrays["usual_age"] = np.array([ages @ events / max(events.sum(), 1)])
    counted: Counted = {name: each.astype(np.float32) for name, each in arrays.items()}
    for name in TRENDING:
        order = np.argsort(-features[name], kind="stable")
        counted[f"trending.{name}"] = order[~totals.is_new[order]][:TRENDING_ITEMS].astype("i4")
    return counted | {"active": totals.most_active(ACTIVE_ITEMS)}


def _log_share(by_item: np.ndarray) -> np.ndarray:
    return np.log((by_item + FAINT) / (by_item.sum() + 1))


def _shares(totals: Totals) -> dict[str, np.ndarray]:
    found = {f"share_{h}": _log_share(totals[f"share_{h}"]) for h in SHARE_HALF_LIVES}
    for short, long in zip(SHARE_HALF_LIVES, SHARE_HALF_LIVES[2:], strict=False):
        found[f"rise_{short}"] = found[f"share_{short}"] - found[f"share_{long}"]
    found |= {name: _log_share(totals[name]) for name in MOMENTS}
    found["rise_moment"] = found["share_moment"] - found["share_1"]
    found["loyal_lift"] = _log_share(totals["loyal"]) - found["share_hours"]
    found["opening_lift"] = _log_share(totals["opening"]) - found["share_1"]
    found["week_share"] = _log_share(totals["week"])
    found["week_rise"] = found["week_share"] - _log_share(totals["week_before"])
    return found


def _rates(totals: Totals) -> dict[str, np.ndarray]:
    found = {}
    for h in RATE_HALF_LIVES:
        owners, again = totals[f"owners_{h}"].clip(min=0), totals[f"again_{h}"]
        others = (totals[f"visits_{h}"] - owners).clip(min=0)
        usual = (again.sum() + FAINT) / (owners.sum() + 1)
        found[f"regulars_{h}"] = _log_share(totals[f"regulars_{h}"])
        found[f"first_rate_{h}"] = np.log((totals[f"new_{h}"] + FAINT) / (others + 1))
        found[f"repeat_rate_{h}"] = np.log((again + 1) / (owners * usual + 1))
    return found


def _life(totals: Totals) -> dict[str, np.ndarray]:
    """The time since an item's first and last event, and the mean log length of its users' logs."""
    return {
        "item_age": np.log1p(totals.item_ages),
        "item_idle": np.log1p(totals.idle),
        "audience": _mean(totals["audience_lengths"], totals["audience"], 1),
        "is_new": totals.is_new,
    }


def _mean(sums: np.ndarray, counts: np.ndarray, prior: int) -> np.ndarray:
    """Each item's mean, pulled towards that of all."""
    return (sums + prior * sums.sum() / max(counts.sum(), 1e-20)) / (counts + prior)


def _log_rate(chosen: np.ndarray, events: np.ndarray) -> np.ndarray:
    """The log of each item's share of `chosen` events over the usual share, smoothed."""
    if not chosen.any():
        return np.zeros(len(events))
    return np.log((chosen * events.sum() / chosen.sum() + PRIOR_EVENTS) / (events + PRIOR_EVENTS))
