"""Changing production: append to the ledger first, then bring `live` and MLflow in line with it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial

from models.ranking.rules import MAIN
from pipeline.errors import DamageError, InputError, NightrecError
from pipeline.project import Project
from pipeline.releases import decisions
from pipeline.releases.entries import REFUSED, ROLLED_BACK, Entry, Ledger, Release, Serving
from pipeline.releases.ledger import (
    append,
    challenger_of,
    is_live,
    migrate,
    needs_migration,
    read_ledger,
)
from pipeline.releases.served import copy_by_rules, keep_lists, lists_of
from pipeline.runs.context import CHAMPION, SCORE, Night
from pipeline.runtime.locks import PRODUCTION
from pipeline.scoring.policy import todays_policy
from pipeline.tables.declarations import DEFAULT_LIST, LIVE, LIVE_LISTS, RELEASES, SERVED
from pipeline.tables.files import Copy, Files

log = logging.getLogger(__name__)

REGISTRY_MARK = "followers/registry"  # how many of the ledger's entries MLflow has followed


@contextmanager
def changing_production(project: Project) -> Iterator[Ledger]:
    """Hold the production lock, and yield the ledger as it then stands."""
    with project.locks.hold(PRODUCTION), project.tables.unchanged(RELEASES):
        migrate(project)
        yield read_ledger(project)


def record(project: Project, entries: list[Entry]) -> None:
    """Append a verdict or a new champion, and have MLflow follow. Call in `changing_production`."""
    append(project, entries)
    update_registry(project)


def live_is_behind(project: Project) -> bool:
    servings, tables = len(read_ledger(project).servings), project.tables
    if needs_migration(project):  # each commit of format 1 is a serving
        return len(tables.notes(LIVE)) != servings
    followers = [LIVE, LIVE_LISTS] if tables.note(LIVE).get("lists") else [LIVE]
    return any(
        tables.note(each).get("servings", 0) != servings or not tables.is_intact(each)
        for each in followers
    )


def update_live(project: Project, force: bool = False) -> None:
    """Copy the lists that the ledger names into `live` and `live_lists`.

    Restored ones obey today's item rules.
    """
    ledger, tables = read_ledger(project), project.tables
    if ledger.live is None or not (force or live_is_behind(project)):
        return
    lists = lists_of(tables, ledger.live)
    if lists is None and not force:  # only a night itself may say that its lists are empty
        raise DamageError(f"{tables.path(SERVED)}, for {ledger.live_date},", SERVED.rebuild)
    copies = {name: Copy(lists.only(list=name)) for name in lists.values("list")} if lists else {}
    if ledger.live_is_restored:
        rules = todays_policy(project).items
        capped = partial(copy_by_rules, rules)
        # A pin or a list by category may rightly exceed the cap.
        uncapped = partial(copy_by_rules, replace(rules, max_per_category=None))
        copies = {n: Copy(e.files, capped if n == MAIN else uncapped) for n, e in copies.items()}
        default = tables.files(DEFAULT_LIST).only(date=ledger.live_date)
        tables.write(DEFAULT_LIST, [Copy(default, capped)], [ledger.live_date])
    main, note = (
        copies.pop(MAIN, None),
        {"date": str(ledger.live_date), "servings": len(ledger.servings)},
    )
    has_named = bool(copies or project.config.lists) or tables.version(LIVE_LISTS) >= 0
    with (
        tables.staged(LIVE_LISTS, list(copies.values())) as named,
        tables.staged(LIVE, [main] if main else []) as staged,
    ):
        # `live` comes last: its note says that both have followed.
        if has_named:
            tables.commit(named, note=note)
        tables.commit(staged, note=note | ({"lists": True} if has_named else {}))


def registry_is_behind(project: Project) -> bool:
    return (project.storage.read(REGISTRY_MARK) or b"0") != _mark(read_ledger(project))


def update_registry(project: Project) -> None:
    """Set MLflow's aliases and verdict tags to what the ledger says."""
    if not registry_is_behind(project):
        return
    from pipeline.releases.registry import Registry

    ledger = read_ledger(project)
    Registry(project).follow(ledger.champion, ledger.challenger, decisions.verdicts(ledger))
    project.storage.write(REGISTRY_MARK, _mark(ledger))


def _mark(ledger: Ledger) -> bytes:
    return b"%d" % (len(ledger.entries) - len(ledger.servings))


def release_for(night: Night) -> Release:
    """The release that scores a night, in the night's mode."""
    ledger, day, served = read_ledger(night.project), night.date, night.config.publish.serve
    if night.mode == SCORE:
        release = newest_release(night)
        problem = (
            f"Every version has trained on events after {day}.\n"
            f"Run `nightrec run --date {day} --backfill` first; "
            "later days can then use its versions."
        )
    else:
        release = None if night.mode == CHAMPION else challenger_of(night)
        release = decisions.release_to_serve(ledger, day, release) if is_live(night) else release
        problem = f"No champion may score {day}.\nRun `nightrec run --date {day}`."
    if release is None:
        raise InputError(problem)
    experiment = night.config.experiment if is_live(night) else None
    needed = {"publish.serve": served} | (
        {"experiment.control": experiment.control} if experiment else {}
    )
    for key, model in needed.items():
        if model not in release.versions:
            raise InputError(
                f'{key} is "{model}", which {release} lacks.\n'
                "Serve one of its models, or run `nightrec promote --unpin`."
            )
    return release


def newest_release(night: Night) -> Release | None:
    """The newest versions that saw nothing after the night, and were not turned down."""
    from pipeline.releases.registry import Registry

    by_date: dict[date, dict[str, str]] = {}
    for each in Registry(night.project).versions():
        trained_on = date.fromisoformat(each.tags["date"])
        if trained_on <= night.date and each.tags.get("verdict") not in (REFUSED, ROLLED_BACK):
            by_date.setdefault(trained_on, {})[each.tags["model"]] = str(each.version)
    models = night.config.model_settings
    newest = max((day for day in by_date if set(models) <= set(by_date[day])), default=None)
    return Release(newest, {m: by_date[newest][m] for m in models}) if newest else None


def go_live(night: Night, serving: Serving, by_model: Files, named: Files | None) -> bool:
    """Put a night's lists into `live`, if the run still may. Returns whether it did."""
    project = night.project
    with changing_production(project) as ledger:
        if not is_live(night):
            return False
        if decisions.was_rolled_back(ledger, serving):
            log.warning("a rollback rejected these very lists, so `live` stays as it is")
            return False
        if release_for(night) != serving.release:
            raise NightrecError(
                "The champion changed while the users were being scored.\n"
                f"Run `nightrec publish --date {night.date}` again."
            )
        keep_lists(project.tables, serving, by_model, named)
        append(project, decisions.serve(ledger, serving))
        update_live(project, force=True)
        update_registry(project)
        return True
