"""Go back to an earlier night's lists and its release, with no Spark and no scoring."""

import logging
from contextlib import suppress
from datetime import date

import pyarrow as pa

from models.ranking.rules import MAIN
from pipeline.errors import GateError, InputError, NightrecError
from pipeline.export.followers import behind, follow_ledger
from pipeline.project import Project
from pipeline.releases import decisions
from pipeline.releases.entries import RESTORE, Ledger, Serving
from pipeline.releases.ledger import append, read_ledger
from pipeline.releases.production import live_is_behind
from pipeline.releases.restoring import BLOCKED, lists_by_rules, require_coverage, todays_rules
from pipeline.releases.served import lists_of
from pipeline.report import note_rollback
from pipeline.runtime.locks import IN_USE, PRODUCTION
from pipeline.tables.declarations import DEFAULT_LIST, LIVE, LIVE_LISTS, SERVED

log = logging.getLogger(__name__)


def rollback(project: Project, day: date | None) -> None:
    with project.locks.hold(IN_USE, shared=True), project.locks.hold(PRODUCTION):
        ledger = read_ledger(project)
        was_cut_short = ledger.live and ledger.entries[-1].action == RESTORE and behind(project)
        if was_cut_short and day is None:
            log.info("finishing the last rollback")
            target = ledger.servings[-1]
            if live_is_behind(project):
                _pass_gate(project, target)
        else:
            target = decisions.serving_of(ledger, day) if day else _last_target(project, ledger)
            _require_restorable(project, target)
            _pass_gate(project, target)
            append(project, decisions.roll_back(ledger, target))
        problems = follow_ledger(project)
        with suppress(OSError):  # a report must not stand in a rollback's way
            note_rollback(project)
        if problems:
            advice = f"The rollback is recorded. To finish: `nightrec rollback --to {target.date}`."
            raise NightrecError("\n".join([*problems, advice]))
    log.info("`live` holds the lists of %s, and %s is pinned", target.date, target.release)


def _last_target(project: Project, ledger: Ledger) -> Serving:
    if targets := decisions.rollback_targets(ledger):
        return next((each for each in targets if lists_of(project.tables, each)), targets[0])
    raise InputError(
        "No earlier release has been live.\n"
        "To serve an earlier night of the same models, name it with --to."
    )


def _pass_gate(project: Project, target: Serving) -> None:
    """Check the lists as today's rules leave them. Churn is the purpose, so it is not checked."""
    gates, tables, rules = project.config.gates, project.tables, todays_rules(project)
    lists = tables.files(SERVED).only(serving=target.id)
    require_coverage(gates, rules, lists, tables.files(DEFAULT_LIST).only(date=target.date))
    if all(each.table != "lists" for each in gates.expectations):
        return  # Great Expectations takes seconds to load
    from pipeline.gates.runner import own_checks, run_checks

    for name in lists.values("list"):
        with project.storage.scratch() as scratch:
            rows = pa.concat_tables(lists_by_rules(lists, [name], rules, scratch))
        frame = rows.select(list((LIVE if name == MAIN else LIVE_LISTS).columns)).to_pandas()
        for result in run_checks(frame, list(own_checks(gates, "lists"))):
            if result.status == "failed":
                message = f"{BLOCKED}\n  On the list {name}, {result}"
                raise GateError(message, result.check.name, result.seen)
            if result.status == "warned":
                log.warning("warned: on the list %s, %s", name, result)


def _require_restorable(project: Project, target: Serving) -> None:
    from pipeline.releases.registry import Registry

    if (lists := lists_of(project.tables, target)) is None:
        raise InputError(
            f"The lists that were live on {target.date} have been pruned.\n"
            "Name another night with --to."
        )
    lists.require_intact()
    project.tables.files(DEFAULT_LIST).only(date=target.date).require_intact()
    try:
        registry = Registry(project)
    except InputError:
        raise
    except NightrecError:
        return  # MLflow being down must not keep bad lists live
    if not registry.has(target.release):
        raise InputError(
            f"The registry no longer has {target.release}.\nName a later night with --to."
        )
