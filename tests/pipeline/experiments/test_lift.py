from datetime import date

import numpy as np
import pytest

from benchmarks.lift import DAYS, daily_amounts, trials
from pipeline.config.lists import Experiment
from pipeline.lift.calendar import days_shown, first_day_apart
from pipeline.lift.outcomes import DAYS_BEFORE
from pipeline.lift.statistics import check_split, compare_arms, compare_money
from pipeline.releases.entries import SERVE, Entry, Ledger, Release, Serving
from pipeline.scoring.arms import arms_of

IS_CONTROL = np.arange(400) < 100


def heavy_tailed_clicks(users):
    rng = np.random.default_rng(0)
    return rng.poisson(0.05 * rng.pareto(1.2, (users, 1)), (users, DAYS_BEFORE + DAYS))


def test_daily_looks_at_heavy_tailed_clicks_find_no_effect_where_there_is_none():
    clicks = heavy_tailed_clicks(1000)
    assert trials({"clicks": clicks, "value": clicks**2}, 40, lift=0)["any", "any"] <= 0.05 * 40


def test_daily_looks_find_and_cover_a_true_lift():
    outcomes = trials({"clicks": heavy_tailed_clicks(3000).clip(max=1)}, 20, lift=0.5)
    assert [outcomes["clicks", each] for each in ("better", "worse", "missed")] == [20, 0, 0]


@pytest.mark.slow
@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("log", ["tmall-brands", "online-retail"])
def test_daily_looks_at_real_users_find_no_effect_where_there_is_none(log):
    assert trials(daily_amounts(log), 60, lift=0)["any", "any"] <= 0.05 * 60


def test_earlier_clicks_narrow_the_interval():
    rng = np.random.default_rng(0)
    rates = rng.gamma(1, 5, 400)
    clicks = rng.poisson(rates)
    plain = compare_arms(clicks, np.zeros(400), IS_CONTROL, 7)
    assert plain["difference"] == pytest.approx(clicks[100:].mean() - clicks[:100].mean())
    assert (plain["verdict"], plain["more_days"] > 7) == ("undecided", True)
    adjusted = compare_arms(clicks, rng.poisson(4 * rates), IS_CONTROL, 7)
    assert np.ptp(adjusted["interval"]) < 0.6 * np.ptp(plain["interval"])


@pytest.mark.parametrize("is_control", [IS_CONTROL, np.zeros(400, bool)])
def test_a_few_clicks_give_no_verdict(is_control):
    found = compare_arms(1 * (np.arange(400) > 380), np.zeros(400), is_control, 7)
    assert (found["verdict"], found["interval"]) == ("too few clicks", None)


def test_the_split_is_checked():
    sizes = {"treatment": 300, "control": 100}
    shares = (Experiment(control="popular", share=share).shares for share in (0.27, 0.1))
    assert [check_split(sizes, each)["ok"] for each in shares] == [True, False]


def test_one_huge_order_is_in_the_raw_mean_and_hides_no_gain():
    money = np.random.default_rng(0).gamma(4, 5, 400) + 15 * ~IS_CONTROL
    money[0] = 100_000
    found = compare_money(money, np.zeros(400), IS_CONTROL, 7)
    assert (found["verdict"], found["control"] > 1000) == ("better", True)


def test_several_comparisons_widen_the_interval():
    clicks = np.random.default_rng(0).poisson(5, 400)
    one, six = (compare_arms(clicks, np.zeros(400), IS_CONTROL, 7, n)["interval"] for n in (1, 6))
    assert np.ptp(six) > 1.15 * np.ptp(one)


def test_a_new_arm_takes_its_share_and_moves_nobody_else():
    users = [f"u{n}" for n in range(5000)]
    plain, one, two = (
        arms_of(Experiment(control="popular", arms={name: {} for name in names}), users)
        for names in ("", "b", "ab")
    )
    assert (set(one[one != plain]), set(two[two != one])) == ({"b"}, {"a"})
    assert ((plain == "control") == (two == "control")).all()
    assert [(two == arm).mean() for arm in ("treatment", *"ab")] == pytest.approx([0.3] * 3, 0.07)


def test_a_larger_share_keeps_the_control_and_a_salt_draws_it_anew():
    users = [f"u{n}" for n in range(5000)]
    small, large, salted = (
        arms_of(Experiment(control="popular", **given), users) == "control"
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
    shown = days_shown(ledger, date(2025, 1, 9))
    assert {day.day: each.date.day for day, each in shown.items()} == {3: 2, 4: 2, 5: 4, 6: 4, 7: 4}


def test_clicks_under_an_earlier_share_or_control_do_not_count_as_before():
    experiments = [
        Experiment(control="popular", salt="winter"),
        Experiment(control="popular"),
        None,
        Experiment(control="ssept"),
        Experiment(control="ssept", share=0.3),
    ]
    nights = (date(2025, 1, day) for day in range(1, 6))
    servings = (
        Serving(night, Release(night, {}), "blend", "", "", each)
        for night, each in zip(nights, experiments, strict=True)
    )
    ledger = Ledger(tuple(Entry(SERVE, each.release, serving=each) for each in servings))
    assert first_day_apart(ledger, experiments[-1]) == date(2025, 1, 3)
