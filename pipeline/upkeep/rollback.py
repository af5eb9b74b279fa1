"""Go back to an earlier night's lists and its release, with no Spark and no scoring."""

import logging
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from models.rules import ItemRules, within_cap
from pipeline.alerts import in_words
from pipeline.errors import InputError, NightrecError
from pipeline.lists.rules import todays_rules
from pipeline.project import Project
from pipeline.registry.releases import (
    ROLLBACK,
    History,
    Serving,
    record_change,
    rollback_targets,
    servings,
    set_aliases,
)
from pipeline.serving import export_live
from pipeline.step7_promote import PROMOTED, ROLLED_BACK
from pipeline.tables.declarations import DEFAULT_LIST, LIVE, RECOMMENDATIONS
from pipeline.tables.store import Files, Store

log = logging.getLogger(__name__)


def rollback(project: Project, day: date | None) -> Serving:
    store = project.store
    with store.in_use(), store.lock("production"):
        target = _target(store, day)
        if (lists := lists_of(store, target)) is None:
            raise InputError(
                f"The lists that were live on {target.date} have been pruned, or rebuilt by other "
                "versions.\nName another night with --to."
            )
        _require_versions(project, target)
        copier = partial(_copy_by_rules, todays_rules(project).items)
        default = store.files(DEFAULT_LIST).only(date=target.date)
        with store.staged(LIVE, lists, copier) as staged:
            # First, so that no night undoes the rest.
            record_change(store, target.release, ROLLBACK)
            with store.staged(DEFAULT_LIST, default, copier) as staged_default:
                store.commit(staged_default, [target.date])
            store.commit(staged, note=replace(target, by_rollback=True).note())
        log.info("`live` holds the lists of %s, and %s is pinned", target.date, target.release)
        problems = []
        for follow in (export_live, _update_registry):
            try:
                follow(project)
            except Exception as error:
                problems.append(in_words(error))
    if problems:
        problems.append(
            f"`live` is rolled back. To finish: `nightrec rollback --to {target.date}`."
        )
        raise NightrecError("\n".join(problems))
    return target


def _target(store: Store, day: date | None) -> Serving:
    history, served = History.of(store), servings(store)
    if day:
        matches = [each for each in served if each.date == day]
        if not matches:
            nights = ", ".join(sorted({str(each.date) for each in served})[-10:]) or "none"
            raise InputError(f"{day} has never been live (the latest that have: {nights}).")
        return max(reversed(matches), key=lambda each: each.release not in history.rejected)
    if served and history.pinned and served[-1].release != history.champion:
        # The last rollback was cut short.
        return next(each for each in reversed(served) if each.release == history.champion)
    if targets := rollback_targets(store):
        return next((each for each in targets if lists_of(store, each)), targets[0])
    raise InputError(
        "No earlier release has been live.\nName an earlier night of this one with --to."
    )


def lists_of(store: Store, target: Serving) -> Files | None:
    """A backfill may have rebuilt the night since; its first rows then lie in an older version."""
    wanted = target.release.versions[target.model]
    for version in (target.lists_version, None):
        files = store.files(RECOMMENDATIONS, version).only(date=target.date, model=target.model)
        if files.paths and files.exist():
            found = files.dataset().head(1, ["model_version"])["model_version"].to_pylist()
            if found == [wanted]:
                return files
    return None


def _copy_by_rules(rules: ItemRules, source: Path, target: Path) -> None:
    """Each file holds whole lists. Rows that today's rules forbid go, and the ranks close up."""
    rows = pq.read_table(source, partitioning=None)
    encoded = rows["item_id"].combine_chunks().dictionary_encode()
    ids, items = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    keep = rules.permits(ids)[items]
    if keep.all() and not rules.max_per_category:
        target.write_bytes(source.read_bytes())
        return
    users, places = np.zeros(len(rows), np.int64), rows["rank"].to_numpy() - 1
    if "user_id" in rows.column_names:
        users = rows["user_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    usable = np.zeros((users.max() + 1, places.max() + 1), bool)
    usable[users, places] = keep
    if rules.max_per_category:
        listed = np.zeros(usable.shape, np.int32)
        listed[users, places] = items
        codes = rules.category_codes(ids)[listed]
        usable = within_cap(codes, usable, rules.max_per_category, usable.shape[1])
    ranks = pa.array(usable.cumsum(axis=1, dtype=np.int32)[users, places])
    rows = rows.set_column(rows.column_names.index("rank"), "rank", ranks)
    pq.write_table(rows.filter(usable[users, places]), target)


def _update_registry(project: Project) -> None:
    from pipeline.registry.tracking import Registry

    set_aliases(project)
    registry, history = Registry(project), History.of(project.store)
    champion = history.releases[-1]
    registry.set_verdict(champion.versions, PROMOTED, "A rollback made it the champion again.")
    for release in history.rejected:
        left = {m: v for m, v in release.versions_not_in(champion).items() if registry.find(m, v)}
        registry.set_verdict(left, ROLLED_BACK, f"Rolled back to {champion}.")


def _require_versions(project: Project, target: Serving) -> None:
    """Later nights could not score with a pruned release. With MLflow down, go ahead."""
    from pipeline.registry.tracking import Registry

    try:
        registry = Registry(project)
    except NightrecError:
        return
    if not all(registry.find(*each) for each in target.release.versions.items()):
        raise InputError(
            f"The registry no longer has {target.release}.\nName a later night with --to."
        )
