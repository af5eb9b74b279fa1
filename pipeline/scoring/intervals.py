"""Confidence intervals from resampled users and repeated seeds."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, t

from models.evaluation.evaluator import Estimates

RESAMPLES = 200
LEVEL = 0.95


class Statistic(NamedTuple):
    value: float
    resampled: list[float]  # the value on each bootstrap sample of the users; may be empty


def _user_counts(users: int) -> np.ndarray:
    """Bootstrap weights [RESAMPLES, users]. They are fixed, which pairs models' differences."""
    return np.random.default_rng(0).poisson(1.0, (RESAMPLES, users)).astype(np.float32)


def bootstrap_mean(per_user: np.ndarray) -> Statistic:
    counts = _user_counts(len(per_user)) * ~np.isnan(per_user)
    resampled = counts @ np.nan_to_num(per_user) / counts.sum(axis=1).clip(min=1)
    return Statistic(float(np.nanmean(per_user)), resampled.tolist())


def bootstrap_auc(estimates: Estimates) -> Statistic:
    scores, labels, users = estimates
    ranks = np.unique(scores, return_inverse=True)[1]

    def auc(weights: np.ndarray) -> float:
        clicks, others = (np.bincount(ranks, weights * side) for side in (labels, ~labels))
        pairs = clicks.sum() * others.sum()
        return float(clicks @ (others.cumsum() - others / 2) / pairs) if pairs else 0.5

    resampled = [auc(counts[users]) for counts in _user_counts(users.max() + 1)]
    return Statistic(auc(np.ones(len(users))), resampled)


def interval(seeds: list[Statistic]) -> tuple[float, float | None]:
    """The mean, and half the width of its interval; None if nothing varied.

    The users' part is a normal interval from the resamples, and the seeds' part Student's.
    """
    values, parts, upper = np.array([each.value for each in seeds]), [], (1 + LEVEL) / 2
    if seeds[0].resampled:
        spread = np.mean([each.resampled for each in seeds], axis=0).std(ddof=1)
        parts.append(norm.ppf(upper) * spread)
    if len(seeds) > 1:
        parts.append(t.ppf(upper, len(seeds) - 1) * values.std(ddof=1) / len(seeds) ** 0.5)
    return float(values.mean()), float(np.linalg.norm(parts)) if parts else None


def differs(one: list[Statistic], other: list[Statistic]) -> bool:
    """Whether the interval of the difference, paired by user and seed, leaves out 0."""
    gaps = [
        Statistic(a.value - b.value, np.subtract(a.resampled, b.resampled).tolist())
        for a, b in zip(one, other, strict=True)
    ]
    mean, half_width = interval(gaps)
    return half_width is not None and abs(mean) > half_width
