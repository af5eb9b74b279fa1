"""Compare an experiment's arms, on the events that followed the lists that were served."""

from datetime import date
from typing import Any

import numpy as np

from pipeline.config.lists import CONTROL, TREATMENT, Experiment
from pipeline.errors import InputError
from pipeline.lift.calendar import days_shown, first_day_apart
from pipeline.lift.outcomes import Outcomes, outcomes_of
from pipeline.lift.statistics import check_split, compare_arms, compare_money, means_of
from pipeline.project import Project
from pipeline.releases.ledger import read_ledger
from pipeline.tables.declarations import SERVED

POINTS = 28  # of a plot over time, at most


class NothingToCompareError(InputError):
    pass


def lift(project: Project, last: date) -> dict[str, Any]:
    """The latest experiment's figures up to a day. The first comparison is at the top level too."""
    ledger = read_ledger(project)
    if not any(each.experiment for each in ledger.servings):
        raise NothingToCompareError(
            "No experiment has been live.\nSet experiment in the config, and run a night."
        )
    shown, kept = days_shown(ledger, last), project.tables.files(SERVED).values("serving")
    if not (days := {day: serving for day, serving in shown.items() if serving.id in kept}):
        raise NothingToCompareError(
            "The experiment's lists have been pruned.\nRaise retention.lists_days for the next."
            if shown
            else "No whole day of events has followed the experiment's first night.\n"
            "Ask again once the next day's events are there."
        )
    latest = days[max(days)]
    assert latest.experiment
    outcomes = outcomes_of(project, days, first_day_apart(ledger, latest.experiment))
    pairs, shares = pairs_of(latest.experiment), latest.experiment.shares
    metrics = ["all_clicks", *["value"] * project.config.has_values]
    count, tests = (max(days) - min(days)).days + 1, len(pairs) * len(metrics)
    comparisons = [_compared(outcomes, pair, metrics, count, tests) for pair in pairs]
    sizes = {arm: int((outcomes.arms == arm).sum()) for arm in shares}
    return {
        "treatment": latest.model,
        "control": latest.experiment.control,
        "from": str(min(days)),
        "to": str(max(days)),
        "days": len(days),
        "users": sizes,
        "split": check_split(sizes, shares),
        **{name: comparisons[0][name] for name in ("listed_clicks", *metrics)},
        "comparisons": comparisons,
    }


def pairs_of(experiment: Experiment) -> list[tuple[str, str]]:
    """Each arm, and the one that it is held against."""
    with_control = [(arm, CONTROL) for arm in (TREATMENT, *experiment.arms) if experiment.control]
    return with_control + [(arm, TREATMENT) for arm in experiment.arms]


def _compared(
    outcomes: Outcomes, pair: tuple[str, str], metrics: list[str], days: int, tests: int
) -> dict[str, Any]:
    """Clicks on listed items get no verdict: they also rise where a list only foresees them."""
    users = np.isin(outcomes.arms, pair)
    is_control = outcomes.arms[users] == pair[1]
    listed = means_of(outcomes.total("listed_clicks", 1, days)[users], is_control)
    found: dict[str, Any] = {"arm": pair[0], "against": pair[1], "over_time": {}}
    for metric in metrics:
        compare = compare_money if metric == "value" else compare_arms
        before, points = outcomes.total(metric, 0, 0)[users], []
        for day in range(days, 0, -days // POINTS)[::-1]:
            so_far = outcomes.total(metric, 1, day)[users]
            found[metric] = compare(so_far, before, is_control, day, tests)
            points.append({"day": day} | {k: found[metric][k] for k in ("difference", "interval")})
        found["over_time"][metric] = [each for each in points if each["interval"]]
    return found | {"listed_clicks": listed | {"verdict": None}}
