from datetime import date

import numpy as np
import pytest
from scipy import stats

from benchmarks.lift import trials
from pipeline.config.lists import Experiment
from pipeline.experiments.lift import _days_shown
from pipeline.experiments.lift_statistics import check_split, compare_arms
from pipeline.releases.arms import in_control
from pipeline.releases.entries import SERVE, Entry, Ledger, Release, Serving

IS_CONTROL = np.arange(400) < 100


def test_the_interval_covers_a_known_lift_and_finds_none_by_more_than_chance():
    assert 930 <= trials(1000, 1000, 0.1)[0] <= 970
    assert trials(1000, 1000, 0)[1] <= 65  # 50 are expected, give or take 7


def test_with_no_earlier_clicks_it_is_welchs_interval_and_with_them_narrower():
    rng = np.random.default_rng(0)
    rates = rng.gamma(1, 5, 400)
    clicks = rng.poisson(rates)
    plain = compare_arms(clicks, np.zeros(400), IS_CONTROL, 7)
    welch = stats.ttest_ind(clicks[100:], clicks[:100], equal_var=False).confidence_interval()
    assert plain["interval"] == pytest.approx(list(welch))
    assert (plain["verdict"], plain["more_days"] > 7) == ("undecided", True)
    adjusted = compare_arms(clicks, rng.poisson(4 * rates), IS_CONTROL, 7)
    assert np.ptp(adjusted["interval"]) < 0.6 * np.ptp(plain["interval"])


@pytest.mark.parametrize("is_control", [IS_CONTROL, np.zeros(400, bool)])
def test_a_few_clicks_give_no_verdict(is_control):
    found = compare_arms(1 * (np.arange(400) > 380), np.zeros(400), is_control, 7)
    assert (found["verdict"], found["interval"]) == ("too few clicks", None)


def test_the_split_is_checked():
    assert [check_split(IS_CONTROL, share)["ok"] for share in (0.27, 0.1)] == [True, False]


def test_a_larger_share_keeps_the_control_and_a_salt_draws_it_anew():
    users = [f"u{n}" for n in range(5000)]
    small, large, salted = (
        in_control(Experiment(control="popular", **given), users)
        for given in ({}, {"share": 0.3}, {"salt": "spring"})
    )
    assert (small.mean(), large.mean()) == pytest.approx((0.1, 0.3), abs=0.015)
    assert large[small].all()
    assert salted[small].mean() < 0.15


def test_an_experiments_days_follow_missed_nights_and_rollbacks():
    def serving(day, salt=None):
        night, experiment = date(2025, 1, day), salt and Experiment(control="popular", salt=salt)
        return Serving(night, Release(night, {}), "blend", "", "", experiment)

    nights = [(1, "old"), (2, "new"), (4, "new"), (5, "new"), (4, "new"), (7, None)]
    ledger = Ledger(
        tuple(Entry(SERVE, e.release, serving=e) for e in (serving(*n) for n in nights))
    )
    shown = _days_shown(ledger, date(2025, 1, 9))
    assert {day.day: each.date.day for day, each in shown.items()} == {3: 2, 4: 2, 5: 4, 6: 4, 7: 4}
