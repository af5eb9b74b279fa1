"""How often `lift` errs when it is asked every day, and what it finds, on real logs' users."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.datasets import load
from pipeline.lift.outcomes import DAYS_BEFORE
from pipeline.lift.statistics import BETTER, WORSE, compare_arms, compare_money

DAYS, TRIALS, POWER_TRIALS, POWER = 28, 1000, 200, 0.8
LOGS, SHARES = ("online-retail", "ta-feng"), (0.1, 0.5)
GAINS = (0.03, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.75, 1, 1.5, 2, 3, 5)
TESTS = {"clicks": compare_arms, "value": compare_money}
MISSED, ANY = "missed", "any"


def daily_amounts(log: str) -> dict[str, np.ndarray]:
    """[users, DAYS_BEFORE + DAYS]: the log's last days, for those who were known before DAYS."""
    histories = load(log).histories
    days = histories.times // 86_400
    days = days - days.max() + DAYS_BEFORE + DAYS - 1
    is_recent, found = days >= 0, {}
    for name, amounts in (("clicks", np.ones(len(days))), ("value", histories.values)):
        if amounts is not None:
            table = np.zeros((len(histories), DAYS_BEFORE + DAYS))
            np.add.at(table, (histories.rows[is_recent], days[is_recent]), amounts[is_recent])
            found[name] = table[np.unique(histories.rows[days < DAYS_BEFORE])]
    return found


def trials(
    amounts: dict[str, np.ndarray], count: int, lift: float, share: float = 0.1
) -> Counter[tuple[str, str]]:
    """By metric, in how many trials each verdict came on some day, or an interval missed the lift.

    Each trial draws the arms anew. The control loses whole visits at random, which makes the lift.
    """
    outcomes, users = Counter[tuple[str, str]](), len(amounts["clicks"])
    for seed in range(count):
        rng, seen = np.random.default_rng(seed), set[tuple[str, str]]()
        is_control = rng.random(users) < share
        is_kept = ~is_control[:, None] | (rng.random((users, DAYS)) <= 1 / (1 + lift))
        for name, table in amounts.items():
            before, daily = table[:, :DAYS_BEFORE].sum(axis=1), table[:, DAYS_BEFORE:] * is_kept
            for day, so_far in enumerate(daily.T.cumsum(axis=0), 1):
                found = TESTS[name](so_far, before, is_control, day, len(amounts))
                low, high = found["lift_interval"] or (-np.inf, np.inf)
                seen |= {(name, found["verdict"]), *[(name, MISSED)] * (not low <= lift <= high)}
        outcomes.update(seen | {(ANY, ANY) for _, verdict in seen if verdict in (BETTER, WORSE)})
    return outcomes


def _least_found(amounts: dict[str, np.ndarray], share: float) -> list[str]:
    """For each metric, the least of GAINS that gets the verdict `better` in POWER of the trials."""
    found: dict[str, str] = {}
    for gain in GAINS:
        outcomes = trials(amounts, POWER_TRIALS, gain, share)
        enough = (name for name in amounts if outcomes[name, BETTER] >= POWER * POWER_TRIALS)
        if len(found := dict.fromkeys(enough, f"{gain:+.1%}") | found) == len(amounts):
            break
    return [found.get(name, "none") for name in TESTS]


def table(logs: list[str]) -> Iterator[list[object]]:
    false = (f"false verdict on {name}" for name in (*TESTS, "either"))
    yield ["log", "users", "share", *false, *(f"gain in {name} that it finds" for name in TESTS)]
    for log in logs or LOGS:
        amounts = daily_amounts(log)
        for share in SHARES:
            none = trials(amounts, TRIALS, 0, share)
            counts = [*(none[name, BETTER] + none[name, WORSE] for name in TESTS), none[ANY, ANY]]
            rates = (f"{count / TRIALS:.1%}" for count in counts)
            yield [log, f"{len(amounts['clicks']):,}", share, *rates, *_least_found(amounts, share)]
