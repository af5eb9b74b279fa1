"""The lists with `every`, which are made on one night of the week and carried through the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from typing import NamedTuple, get_args

from models.ranking.rules import MAIN
from pipeline.config import Config
from pipeline.config.lists import Weekday
from pipeline.project import Project
from pipeline.releases.decisions import was_rolled_back
from pipeline.releases.entries import Serving
from pipeline.releases.ledger import is_live, read_ledger
from pipeline.releases.restoring import lists_by_rules, share_covered, todays_rules
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import SERVED
from pipeline.tables.files import Copy

MADE = "weekly-lists.json"  # in a night's folder: by serving and list, a `Made`


class Made(NamedTuple):
    date: str
    serving: str  # the id of the one that holds it as it was made
    settings: str  # a digest


Carried = dict[str, Made]  # by list


def made_for(project: Project, serving: Serving) -> Carried:
    """When each weekly list of a serving was made."""
    storage = project.tables.storage_of(SERVED)  # a preview borrows it
    found = storage.read_json(Night(project, serving.date).key(MADE)).get(serving.id, {})
    return {name: Made(*each) for name, each in found.items()}


def carried_lists(night: Night) -> Carried:
    """The weekly lists that tonight leaves as they are.

    Any other is made: on its weekday, after a night that was missed, when its keys change, and
    when it may be served no longer.
    """
    project, config = night.project, night.config
    weekly = {name: each.every for name, each in config.all_lists.items() if each.every}
    if not weekly or not is_live(night):
        return {}
    last, carried = read_ledger(project).live_after(night.date - timedelta(1)), {}
    for name, made in (made_for(project, last) if last else {}).items():
        if name in weekly and made.settings == _settings(config, name):
            days_since = (night.date.weekday() - get_args(Weekday).index(weekly[name])) % 7
            is_current = date.fromisoformat(made.date) >= night.date - timedelta(days_since)
            if is_current and _may_be_served(project, name, made):
                carried[name] = made
    return carried


def _may_be_served(project: Project, name: str, made: Made) -> bool:
    """Not if it is pruned or rolled back, or if today's rules leave too few users a main list."""
    ledger, lists = read_ledger(project), project.tables.files(SERVED).only(serving=made.serving)
    serving = next(each for each in ledger.servings if each.id == made.serving)
    if not lists.paths or serving.release in ledger.rejected or was_rolled_back(ledger, serving):
        return False
    least = project.config.gates.min_users_covered
    return name != MAIN or share_covered(lists, todays_rules(project)) >= least


def _settings(config: Config, name: str) -> str:
    own = config.all_lists[name].list_keys()
    return fingerprint(own, config.publish.serve, config.experiment, config.markets)


@contextmanager
def carrying(night: Night, serving: Serving, carried: Carried) -> Iterator[list[Copy]]:
    """Record the serving's weekly lists, and yield the carried ones under today's item rules."""
    project, config, key = night.project, night.config, night.key(MADE)
    made = {
        name: carried.get(name) or Made(str(night.date), serving.id, _settings(config, name))
        for name, each in config.all_lists.items()
        if each.every
    }
    if made:
        project.storage.write_json(key, project.storage.read_json(key) | {serving.id: made})
    if not carried:
        yield []
        return
    served, rules = project.tables.files(SERVED), todays_rules(project)
    with project.storage.scratch() as scratch:
        rows = (
            part
            for name, each in carried.items()
            for part in lists_by_rules(served.only(serving=each.serving), [name], rules, scratch)
        )
        with project.tables.staged(SERVED, rows) as staged:
            # `live` has one date, which is the live night's. A named list keeps its own.
            dates = {name: {"date": str(night.date)} if name == MAIN else {} for name in carried}
            yield [
                Copy(staged.only(list=n), None, {"serving": serving.id} | dates[n]) for n in carried
            ]
