"""The days on which an experiment's arms had their lists."""

from datetime import date, timedelta
from itertools import takewhile

from pipeline.config.lists import Experiment
from pipeline.releases.entries import Ledger, Serving

DAY = timedelta(days=1)


def days_shown(ledger: Ledger, last: date) -> dict[date, Serving]:
    """The latest unbroken run of days under the newest experiment, each with the lists it had."""
    first = ledger.servings[0].date
    latest = next(each.experiment for each in reversed(ledger.servings) if each.experiment)
    days = (last - back * DAY for back in range((last - first).days))
    live = [(day, serving) for day in days if (serving := ledger.live_after(day - DAY))]
    ended = next((n for n, (_, each) in enumerate(live) if each.experiment == latest), len(live))
    return dict(takewhile(lambda pair: pair[1].experiment == latest, live[ended:]))


def first_day_apart(ledger: Ledger, experiment: Experiment) -> date:
    """The first day on which these arms' users had different lists.

    The salt alone orders the users, so under another share or control they were apart too.
    """
    salt = experiment.salt
    return min(e.date for e in ledger.servings if e.experiment and e.experiment.salt == salt) + DAY
