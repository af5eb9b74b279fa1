"""How often `lift`'s interval covers a known lift, on simulated users."""

from collections.abc import Iterator

import numpy as np

from pipeline.config.lists import Experiment
from pipeline.experiments.lift import DAYS_BEFORE
from pipeline.experiments.lift_statistics import BETTER, WORSE, compare_arms
from pipeline.releases.arms import in_control

DAYS, CLICKS_A_DAY, SHAPE = 14, 0.05, 0.5  # users' rates follow a gamma law, with a long tail


def trials(count: int, users: int, lift: float) -> tuple[int, int]:
    """In how many trials the interval covers the lift, and in how many a verdict is given."""
    covered = decided = 0
    for seed in range(count):
        rng, experiment = np.random.default_rng(seed), Experiment(control="popular", salt=str(seed))
        is_control = in_control(experiment, map(str, range(users)))
        rates = rng.gamma(SHAPE, CLICKS_A_DAY / SHAPE, users)
        before = rng.poisson(DAYS_BEFORE * rates)
        clicks = rng.poisson(DAYS * rates * np.where(is_control, 1, 1 + lift))
        found = compare_arms(clicks, before, is_control, DAYS)
        low, high = found["lift_interval"]
        covered += low <= lift <= high
        decided += found["verdict"] in (BETTER, WORSE)
    return covered, decided


def table(_: list[str]) -> Iterator[list[object]]:
    yield [
        "users",
        "true lift",
        "covered, of 100",
        "verdicts, of 100",
        "covered, of 2,000",
        "verdicts, of 2,000",
    ]
    for users in (2000, 20_000):
        for lift in (0, 0.1):
            shares = (f"{count / 2000:.1%}" for count in trials(2000, users, lift))
            yield [f"{users:,}", f"{lift:.0%}", *trials(100, users, lift), *shares]
