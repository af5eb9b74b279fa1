"""The difference between two arms' clicks for each user, and how sure it is."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

LEVEL, POWER = 0.95, 0.8
UNEVEN_SPLIT = 0.001  # the p-value under which a split is not the one that was asked for
# With fewer clicking users to expect in an arm, its mean is not near enough to normal.
MIN_CLICKING_USERS = 10
BETTER, WORSE, UNDECIDED, TOO_FEW = "better", "worse", "undecided", "too few clicks"


class Mean(NamedTuple):
    value: float
    variance: float  # of the mean
    users: int


def compare_arms(
    clicks: np.ndarray, before: np.ndarray, is_control: np.ndarray, days: int
) -> dict[str, Any]:
    """Treatment against control, by Welch's interval. The arrays have one number for each user.

    `before` holds clicks from before the experiment, which explain away much of the difference
    between users (CUPED: Deng, Xu, Kohavi and Walker, 2013).
    """
    arms = ~is_control, is_control
    found: dict[str, Any] = {
        name: float(clicks[arm].mean()) if arm.any() else None
        for name, arm in zip(("treatment", "control"), arms, strict=True)
    }
    found |= dict.fromkeys(("difference", "interval", "lift", "lift_interval", "more_days"))
    if min(map(np.sum, arms)) * np.count_nonzero(clicks) < MIN_CLICKING_USERS * max(len(clicks), 1):
        return found | {"verdict": TOO_FEW}
    centred = before - before.mean()
    slope = centred @ clicks / (centred @ centred) if centred.any() else 0
    treated, control = (_mean((clicks - slope * centred)[arm]) for arm in arms)
    difference, error = treated.value - control.value, (treated.variance + control.variance) ** 0.5
    freedom = (
        error**4 / sum(e.variance**2 / (e.users - 1) for e in (treated, control)) if error else 1
    )
    quantile = float(stats.t.ppf((1 + LEVEL) / 2, freedom))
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


def _mean(values: np.ndarray) -> Mean:
    return Mean(float(values.mean()), float(values.var(ddof=1)) / len(values), len(values))


def _ratio_interval(treated: Mean, control: Mean, quantile: float) -> list[float] | None:
    """Fieller's interval, less 1. It has no bounds while the control's mean could be 0."""
    squares = [each.value**2 - quantile**2 * each.variance for each in (treated, control)]
    if squares[1] <= 0:
        return None
    product = treated.value * control.value
    root = max(product**2 - squares[0] * squares[1], 0) ** 0.5
    return [(product + sign * root) / squares[1] - 1 for sign in (-1, 1)]


def check_split(is_control: np.ndarray, share: float) -> dict[str, Any]:
    """Whether chance explains the arms' sizes. If not, users were lost and no verdict holds."""
    p_value = float(stats.binomtest(int(is_control.sum()), len(is_control), share).pvalue)
    observed = float(is_control.mean())
    return {
        "expected": share,
        "observed": observed,
        "p_value": p_value,
        "ok": p_value >= UNEVEN_SPLIT,
    }
