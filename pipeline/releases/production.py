"""Changing production: append to the ledger first, then bring `live` and MLflow in line with it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from typing import Any

from models.ranking.rules import MAIN
from pipeline.errors import DamageError, InputError, NightrecError
from pipeline.project import Project
from pipeline.releases import decisions
from pipeline.releases.entries import REFUSED, ROLLED_BACK, Entry, Ledger, Release, Serving
from pipeline.releases.ledger import (
    append,
    challenger_of,
    is_live,
    read_ledger,
)
from pipeline.releases.restoring import (
    by_rules,
    lists_by_rules,
    may_drop_rows,
    require_coverage,
    todays_rules,
)
from pipeline.releases.served import keep_lists
from pipeline.releases.weekly import Carried, carrying
from pipeline.runs.context import CHAMPION, SCORE, Night
from pipeline.runtime.locks import PRODUCTION
from pipeline.scoring.policy import todays_policy
from pipeline.tables.declarations import (
    BOUGHT_TOGETHER,
    CATEGORY_LISTS,
    DEFAULT_LIST,
    LIVE,
    LIVE_COPIES,
    LIVE_DEFAULT,
    LIVE_LISTS,
    RELEASES,
    SERVED,
    SIMILAR_ITEMS,
    Table,
)
from pipeline.tables.delta import Tables
from pipeline.tables.files import Copy, Files, Rows

log = logging.getLogger(__name__)

REGISTRY_MARK = "followers/registry"  # how many of the ledger's entries MLflow has followed


@contextmanager
def changing_production(project: Project) -> Iterator[Ledger]:
    """Hold the production lock, and yield the ledger as it then stands."""
    with project.locks.hold(PRODUCTION), project.tables.unchanged(RELEASES):
        yield read_ledger(project)


def record(project: Project, entries: list[Entry]) -> None:
    """Append a verdict or a new champion, and have MLflow follow. Call in `changing_production`."""
    append(project, entries)
    update_registry(project)


def live_is_behind(project: Project) -> bool:
    servings, tables = len(read_ledger(project).servings), project.tables
    named = [LIVE_LISTS] if tables.note(LIVE).get("lists") else []
    return not all(_has_followed(tables, e, servings) for e in (LIVE, LIVE_DEFAULT, *named))


def _has_followed(tables: Tables, table: Table, servings: int) -> bool:
    return tables.note(table).get("servings", 0) == servings and tables.is_intact(table)


def _note(ledger: Ledger) -> dict[str, Any]:
    return {"servings": len(ledger.servings)}


def update_live(project: Project, force: bool = False) -> None:
    """Copy the lists that the ledger names into `live`, `live_lists` and `live_default`.

    Restored ones obey today's item rules, and pass the gate again.
    """
    ledger, tables = read_ledger(project), project.tables
    if ledger.live is None or not (force or live_is_behind(project)):
        return
    lists = tables.files(SERVED).only(serving=ledger.live.id)
    if not (lists.paths or force):  # only a night itself may say that its lists are empty
        raise DamageError(f"{tables.path(SERVED)}, for {ledger.live_date},", SERVED.rebuild)
    default = tables.files(DEFAULT_LIST).only(date=ledger.live_date)
    named = [name for name in lists.values("list") if name != MAIN]
    with project.storage.scratch() as scratch, ExitStack() as stack:
        rows: dict[str, Rows] = {
            LIVE_LISTS.name: [Copy(lists.only(list=name)) for name in named],
            LIVE_DEFAULT.name: [Copy(default)],
            LIVE.name: [Copy(lists.only(list=MAIN))],
        }
        rules = todays_rules(project) if ledger.live_is_restored else None
        if rules and may_drop_rows(rules, lists, default):
            require_coverage(project.config.gates, rules, lists, default)
            rows = {
                LIVE_LISTS.name: lists_by_rules(lists, named, rules, scratch),
                LIVE_DEFAULT.name: by_rules(default, rules[""], scratch),
                LIVE.name: lists_by_rules(lists, [MAIN], rules, scratch),
            }
        has_named = bool(named or project.config.lists) or tables.version(LIVE_LISTS) >= 0
        # `live` comes last, and its note says whether `live_lists` goes with it.
        written = [LIVE_LISTS, LIVE_DEFAULT, LIVE] if has_named else [LIVE_DEFAULT, LIVE]
        for staged in [stack.enter_context(tables.staged(t, rows[t.name])) for t in written]:
            tables.commit(staged, note=_note(ledger) | {"lists": has_named})


def update_related(project: Project, force: bool = False) -> None:
    """Copy the live night's related items and categories' lists, as `update_live` does the rest.

    These are optional, so they follow apart from the lists and hold none of them up.
    """
    ledger, tables = read_ledger(project), project.tables
    has_categories = tables.version(CATEGORY_LISTS) >= 0
    for table in (
        (SIMILAR_ITEMS, BOUGHT_TOGETHER, *[CATEGORY_LISTS] * has_categories) if ledger.live else ()
    ):
        if not force and _has_followed(tables, LIVE_COPIES[table.name], len(ledger.servings)):
            continue
        files = tables.files(table).only(date=ledger.live_date)
        with project.storage.scratch() as scratch:
            rows: Rows = [Copy(files)]
            if ledger.live_is_restored:
                rules = replace(todays_policy(project).items, max_per_category=None)
                rows = by_rules(files, rules, scratch)
            tables.write(LIVE_COPIES[table.name], rows, note=_note(ledger))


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
    models = experiment.models(served) if experiment else {}
    needed = {"publish.serve": served} | {f"The model of the arm {a}": m for a, m in models.items()}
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


def go_live(
    night: Night, serving: Serving, by_model: Files, named: Files | None, carried: Carried
) -> bool:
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
        with carrying(night, serving, carried) as copies:
            main = None if MAIN in carried else by_model
            keep_lists(project.tables, serving, main, named, copies)
        append(project, decisions.serve(ledger, serving))
        update_live(project, force=True)
        update_registry(project)
        return True
