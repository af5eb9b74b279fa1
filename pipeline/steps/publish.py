"""Score every user on the executors, gate the lists, commit them, and put them into `live`."""

import logging
from pathlib import Path
from typing import Any

from models.ranking.rules import Policy
from pipeline.errors import InputError
from pipeline.releases import decisions
from pipeline.releases.entries import Release, Serving
from pipeline.releases.ledger import is_live
from pipeline.releases.production import changing_production, go_live, record, release_for
from pipeline.runs import alerts, failures
from pipeline.runs.context import FULL, Night
from pipeline.runs.results import Published, Sequenced
from pipeline.runs.step import NightStep
from pipeline.runtime.memory import release_memory
from pipeline.scoring.policy import policy_fingerprint, todays_policy
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS

log = logging.getLogger(__name__)


class Publish(NightStep[Published]):
    """Score every user, gate the lists and commit them."""

    name, result, spark = "publish", Published, True

    def inputs(self, night: Night) -> Any:
        config = night.config
        return config.publish.serve, config.publish.similar, config.gates

    def soft_key(self, night: Night) -> Any:
        return is_live(night), release_for(night), policy_fingerprint(todays_policy(night.project))

    def run(self, night: Night) -> Published:
        from pipeline.scoring.similarity import write_similar_tables

        project, model = night.project, night.config.publish.serve
        release, policy = release_for(night), todays_policy(project)
        content = night.result(Sequenced).content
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
            result = Published(
                release_date=release.date,
                versions=release.versions,
                model=model,
                content=content,
                checks=checks,
                live=go_live(night, serving, rows),
                rows=rows.dataset().count_rows(),
                tables={RECOMMENDATIONS.name: version},
            )
            where = RECOMMENDATIONS.name + f" and {LIVE.name}" * result.live
            log.info(
                "published %s rows of %s, by %s, to %s", f"{result.rows:,}", model, release, where
            )
            release_memory(project.spark)  # the gate has filled the JVM
            try:
                with failures.recording(project, night.date, "similar_tables"):
                    result.similar_recall = write_similar_tables(night, folders, policy)
            except Exception:  # optional tables must not keep the lists from the stores
                failure = failures.recorded(project, night.date, "similar_tables")
                result.warning = f"The similar tables failed: {failure['message']}"
                log.warning(result.warning)
                alerts.send(project, failure, backfill=not result.live)
        return result


def served_stages(night: Night, release: Release, scratch: Path) -> dict[str, Path]:
    """Each model's `served` stage, from the registry and with tonight's counts."""
    from pipeline.releases.registry import Registry
    from pipeline.scoring.bundle import read_manifest
    from pipeline.scoring.job import with_tonights_counts

    registry, content = Registry(night.project), night.result(Sequenced).content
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
