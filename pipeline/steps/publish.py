"""Score every user on the executors, gate the lists, commit them, and put them into `live`."""

import logging
from pathlib import Path
from typing import Any

from models.ranking.rules import Policy
from pipeline.errors import InputError
from pipeline.releases import decisions
from pipeline.releases.entries import Release, Serving
from pipeline.releases.ledger import is_live
from pipeline.releases.production import (
    changing_production,
    go_live,
    live_is_behind,
    record,
    release_for,
)
from pipeline.runs import alerts, failures
from pipeline.runs.context import FULL, Night
from pipeline.runs.results import PublishResult, SequencesResult
from pipeline.runs.step import NightStep
from pipeline.runtime.memory import release_memory
from pipeline.scoring.policy import policy_fingerprint, todays_policy
from pipeline.tables.declarations import (
    DEFAULT_LIST,
    LIVE,
    RECOMMENDATIONS,
    SIMILAR_ITEMS,
    SIMILAR_USERS,
    Table,
)

log = logging.getLogger(__name__)


class Publish(NightStep[PublishResult]):
    """Score every user, gate the lists and commit them."""

    name, result, spark = "publish", PublishResult, True

    def inputs(self, night: Night) -> Any:
        config = night.config
        return config.publish.serve, config.publish.similar, config.gates

    def rerun_key(self, night: Night) -> Any:
        return is_live(night), release_for(night), policy_fingerprint(todays_policy(night.project))

    def is_intact(self, night: Night, result: PublishResult) -> bool:
        return super().is_intact(night, result) and not (
            is_live(night) and live_is_behind(night.project)
        )

    def run(self, night: Night) -> PublishResult:
        project, model = night.project, night.config.publish.serve
        release, policy = release_for(night), todays_policy(project)
        content = night.result(SequencesResult).content
        if night.mode == FULL:  # all before this step has then succeeded
            failures.forget(project, night.date, but=self.name)
        with project.storage.scratch() as scratch:
            folders = served_stages(night, release, scratch)
            try:
                checks, version = write_lists(night, release, folders, policy)
            except Exception:
                with changing_production(project) as ledger:
                    record(project, decisions.withdraw(ledger, release) if is_live(night) else [])
                raise
            rows = project.tables.files(RECOMMENDATIONS, version).only(date=night.date, model=model)
            serving = Serving(night.date, release, model, content, policy_fingerprint(policy))
            result = PublishResult(
                release_date=release.date,
                versions=release.versions,
                model=model,
                content=content,
                checks=checks,
                live=go_live(night, serving, rows),
                rows=rows.dataset().count_rows(),
                tables=_versions(night, RECOMMENDATIONS, DEFAULT_LIST),
            )
            where = RECOMMENDATIONS.name + f" and {LIVE.name}" * result.live
            log.info(
                "published %s rows of %s, by %s, to %s", f"{result.rows:,}", model, release, where
            )
            release_memory(project.spark)  # the gate has filled the JVM
            _add_similar_tables(night, folders, policy, result)
        return result


def _versions(night: Night, *tables: Table) -> dict[str, int]:
    """The versions of those tables that have rows of the night."""
    written = (table for table in tables if night.date in night.project.days_in(table))
    return {table.name: night.project.tables.version(table) for table in written}


def _add_similar_tables(
    night: Night, folders: dict[str, Path], policy: Policy, result: PublishResult
) -> None:
    """These are optional, so their failure is an alert that keeps the lists from no store."""
    from pipeline.scoring.similarity import write_similar_tables

    try:
        with failures.recording(night.project, night.date, "similar_tables"):
            result.similar_recall = write_similar_tables(night, folders, policy)
        result.tables |= _versions(night, SIMILAR_ITEMS, SIMILAR_USERS)
    except Exception as error:
        failure = failures.describe(night.date, "similar_tables", error)
        result.warning = f"The similar tables failed: {failure['message']}"
        log.warning(result.warning)
        alerts.send(night.project, failure, backfill=not result.live)


def served_stages(night: Night, release: Release, scratch: Path) -> dict[str, Path]:
    """Each model's `served` stage, from the registry and with tonight's counts."""
    from pipeline.releases.registry import Registry
    from pipeline.scoring.bundle import read_manifest
    from pipeline.scoring.job import with_tonights_counts

    registry, content = Registry(night.project), night.result(SequencesResult).content
    if not registry.has(release):
        raise InputError(
            f"The registry no longer has {release}.\n"
            f"Run `nightrec promote --unpin`, and then `nightrec run --date {night.date}`."
        )
    bundles = {name: registry.fetch(name, v, scratch) for name, v in release.versions.items()}
    folders = {name: bundle / name / "served" for name, bundle in bundles.items()}
    if all(read_manifest(bundle).get("content") == content for bundle in bundles.values()):
        return folders
    return with_tonights_counts(night, folders, scratch)


def write_lists(
    night: Night, release: Release, folders: dict[str, Path], policy: Policy
) -> tuple[list[dict[str, Any]], int]:
    """Stage, gate and commit the lists. Returns the gate's results and the table's version."""
    from pipeline.gates.lists import check_lists, expected_of
    from pipeline.gates.runner import enforce
    from pipeline.scoring.default_list import write_default_list
    from pipeline.scoring.job import score

    tables, spark = night.project.tables, night.project.spark
    with tables.staged(RECOMMENDATIONS, score(night, folders, release.versions, policy)) as staged:
        expected = expected_of(night, folders, policy)
        checks = enforce(night, "lists", check_lists(night.config, staged.frame(spark), expected))
        version = tables.commit(staged, [night.date])
    # A backfill of the live night must leave what visitors are served.
    if is_live(night) or night.date != night.project.live_date():
        write_default_list(night, folders, policy)
    return checks, version
