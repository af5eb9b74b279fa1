"""The difference between two arms' clicks or money for each user, and how sure it is."""

from math import ceil, log, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

LEVEL, POWER = 0.95, 0.8
MIXTURE_DAYS = 2  # makes the intervals narrowest after about two weeks
CAPPED_SHARE = 0.01  # of the users who spent anything
UNEVEN_SPLIT = 0.001  # the p-value under which a split is not the one that was asked for
# With fewer clicking users to expect in an arm, its mean is not near enough to normal.
MIN_CLICKING_USERS = 10
BETTER, WORSE, UNDECIDED, TOO_FEW = "better", "worse", "undecided", "too few clicks"


class Mean(NamedTuple):
    value: float
    variance: float  # of the mean


def compare_arms(
    clicks: np.ndarray, before: np.ndarray, is_control: np.ndarray, days: int, tests: int = 1
) -> dict[str, Any]:
    """Compare treatment with control after so many days. The arrays have a number for each user.

    The intervals of all days form a confidence sequence: they hold together, so one may look daily.
    `before` holds clicks from before the experiment, which explain away much of the difference
    between users (CUPED: Deng, Xu, Kohavi and Walker, 2013). So many `tests` share the chance of
    a false verdict (Bonferroni).
    """
    arms, found = (~is_control, is_control), means_of(clicks, is_control)
    found |= dict.fromkeys(("difference", "interval", "lift", "lift_interval", "more_days"))
    smaller_arm = int(min(map(np.count_nonzero, arms)))
    if smaller_arm * np.count_nonzero(clicks) < MIN_CLICKING_USERS * max(len(clicks), 1):
        return found | {"verdict": TOO_FEW}
    centred = before - before.mean()
    slope = centred @ clicks / (centred @ centred) if centred.any() else 0
    treated, control = (_mean(clicks - slope * centred, arm) for arm in arms)
    difference, error = treated.value - control.value, (treated.variance + control.variance) ** 0.5
    quantile = _boundary(days, smaller_arm - 1, (1 - LEVEL) / tests)
    low, high = difference - quantile * error, difference + quantile * error
    verdict = BETTER if low > 0 else WORSE if high < 0 else UNDECIDED
    found |= {"difference": difference, "interval": [low, high], "verdict": verdict}
    if control.value > 0:
        found["lift"] = difference / control.value
        found["lift_interval"] = _ratio_interval(treated, control, quantile)
    if verdict != UNDECIDED:
        found["more_days"] = 0
    elif difference:
        shortfall = (quantile + stats.norm.ppf(POWER)) * error / difference
        found["more_days"] = ceil(days * (shortfall**2 - 1))
    return found


def compare_money(
    money: np.ndarray, before: np.ndarray, is_control: np.ndarray, days: int, tests: int = 1
) -> dict[str, Any]:
    """As `compare_arms`, with the largest spenders capped. The two means stay as they were."""
    found = compare_arms(_capped(money), _capped(before), is_control, days, tests)
    return found | means_of(money, is_control)


def _capped(money: np.ndarray) -> np.ndarray:
    """The cap knows nothing of the arms. Without it, one wholesale order would hide any gain."""
    sizes = np.abs(money[money != 0])
    most = np.quantile(sizes, 1 - CAPPED_SHARE, method="lower") if len(sizes) else 0
    return money.clip(-most, most)


def means_of(amounts: np.ndarray, is_control: np.ndarray) -> dict[str, Any]:
    arms = {"treatment": ~is_control, "control": is_control}
    return {name: float(amounts[arm].mean()) if arm.any() else None for name, arm in arms.items()}


def _mean(values: np.ndarray, arm: np.ndarray) -> Mean:
    """An arm's mean, with a variance that is no lower than that of all users.

    A small arm often has none of the few heavy users. Its mean is then low, and its own variance
    would call that mean certain.
    """
    variance = max(values[arm].var(ddof=1), values.var(ddof=1))
    return Mean(float(values[arm].mean()), float(variance / arm.sum()))


def _boundary(days: int, freedom: int, risk: float) -> float:
    """The standard errors that chance exceeds on any day at all in only `risk` of all experiments.

    This is Robbins's normal mixture (1970) with days as its time, widened as Student's t is.
    """
    time = days / MIXTURE_DAYS
    errors = sqrt((1 + 1 / time) * (log(1 + time) - 2 * log(risk)))
    return float(stats.t.isf(stats.norm.sf(errors), freedom))


def _ratio_interval(treated: Mean, control: Mean, quantile: float) -> list[float] | None:
    """Fieller's interval, less 1. It has no bounds while the control's mean could be 0."""
    squares = [each.value**2 - quantile**2 * each.variance for each in (treated, control)]
    if squares[1] <= 0:
        return None
    product = treated.value * control.value
    root = max(product**2 - squares[0] * squares[1], 0) ** 0.5
    return [(product + sign * root) / squares[1] - 1 for sign in (-1, 1)]


def check_split(sizes: dict[str, int], shares: dict[str, float]) -> dict[str, Any]:
    """Whether chance explains the arms' sizes. If not, users were lost and no verdict holds.

    `expected` and `observed` are the last arm's share, which is the control's if there is one.
    """
    users, last = sum(sizes.values()), list(shares)[-1]
    least = min(stats.binomtest(sizes[arm], users, share).pvalue for arm, share in shares.items())
    p_value = min(float(least) * (len(shares) - 1), 1)
    found = {"expected": shares[last], "observed": sizes[last] / users, "p_value": p_value}
    return found | {"ok": p_value >= UNEVEN_SPLIT}
