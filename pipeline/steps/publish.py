"""Score every user on the executors, gate the lists, commit them, and put them into `live`."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.lists import name_and_arm
from pipeline.releases import decisions
from pipeline.releases.entries import Release, Serving
from pipeline.releases.ledger import is_live, live_date
from pipeline.releases.production import (
    changing_production,
    go_live,
    live_is_behind,
    record,
    release_for,
    update_related,
)
from pipeline.releases.weekly import Carried, carried_lists
from pipeline.runs import alerts, failures
from pipeline.runs.context import FULL, Night
from pipeline.runs.results import PublishResult, SequencesResult, checks_in_words
from pipeline.runs.step import NightStep
from pipeline.runtime.memory import release_memory
from pipeline.scoring.policy import Policies, policy_fingerprint, todays_policy
from pipeline.scoring.training_data import sequence_files, snapshots_content
from pipeline.tables.declarations import (
    BOUGHT_TOGETHER,
    DEFAULT_LIST,
    LIVE,
    RECOMMENDATIONS,
    SIMILAR_ITEMS,
)
from pipeline.tables.files import Files

if TYPE_CHECKING:
    from pipeline.gates.runner import Result

log = logging.getLogger(__name__)


class Publish(NightStep[PublishResult]):
    """Score every user, gate the lists and commit them."""

    name, result, spark, version = "publish", PublishResult, True, 5

    def inputs(self, night: Night) -> Any:
        config = night.config
        return config.publish.serve, config.publish.similar, config.gates

    def rerun_key(self, night: Night) -> Any:
        project, config = night.project, night.config
        recounted_with = snapshots_content(project), config.training, config.evaluation.split
        return is_live(night), release_for(night), policy_fingerprint(project), recounted_with

    def is_intact(self, night: Night, result: PublishResult) -> bool:
        return super().is_intact(night, result) and not (
            is_live(night) and live_is_behind(night.project)
        )

    def run(self, night: Night) -> PublishResult:
        from pipeline.releases.stages import served_stages

        project, model = night.project, night.config.publish.serve
        release, digest = release_for(night), policy_fingerprint(project)
        policies, carried = policies_of(night), carried_lists(night)
        content = night.result(SequencesResult).content
        if night.mode == FULL:  # all before this step has then succeeded
            failures.forget(project, night.date, but=self.name)
        with project.storage.scratch() as scratch, ExitStack() as stack:
            folders = served_stages(night, release, scratch)
            try:
                checks, version, named = write_lists(
                    night, release, folders, policies, carried, stack
                )
            except Exception:
                with changing_production(project) as ledger:
                    record(project, decisions.withdraw(ledger, release) if is_live(night) else [])
                raise
            rows = project.tables.files(RECOMMENDATIONS, version).only(date=night.date)
            serving = Serving(night.date, release, model, content, digest, night.config.experiment)
            result = PublishResult(
                release_date=release.date,
                versions=release.versions,
                model=model,
                content=content,
                checks=checks,
                live=go_live(night, serving, rows, named, carried),
                rows=rows.only(model=model).dataset().count_rows(),
                tables=night.table_versions(RECOMMENDATIONS, DEFAULT_LIST),
            )
            release_memory(project.spark)  # the gate has filled the JVM
            _add_similar_tables(night, folders, policies, result)
        return result

    def summary(self, night: Night, result: PublishResult) -> str:
        where = RECOMMENDATIONS.name + f" and {LIVE.name}" * result.live
        release, gate = (
            Release(result.release_date, result.versions),
            checks_in_words(result.checks),
        )
        return f"published {result.rows:,} rows of {result.model}, by {release}, to {where}; {gate}"


def _add_similar_tables(
    night: Night, folders: dict[str, Path], policies: Policies, result: PublishResult
) -> None:
    """These are optional, so their failure is an alert that keeps the lists from no store."""
    from pipeline.scoring.related import write_bought_together
    from pipeline.scoring.similarity import embedding_model
    from pipeline.scoring.substitutes import write_similar_items

    policies = replace(policies, main=todays_policy(night.project))  # just the item rules

    try:
        with failures.recording(night.project, night.date, "similar_tables"):
            try:
                folder = folders.get(embedding_model(folders) or "")
                if (recall := write_similar_items(night, folder, policies)) is not None:
                    result.similar_recall = {SIMILAR_ITEMS.name: recall}
                write_bought_together(night, policies)
            finally:  # last night's related items may break today's rules
                if result.live:
                    with changing_production(night.project):
                        update_related(night.project, force=True)
        result.tables |= night.table_versions(SIMILAR_ITEMS, BOUGHT_TOGETHER)
    except Exception as error:
        failure = failures.describe(night.date, "similar_tables", error)
        result.warning = f"The similar tables failed: {failure['message']}"
        log.warning(result.warning)
        alerts.send(night.project, failure, backfill=not result.live)


def policies_of(night: Night) -> Policies:
    """The named lists exist only in production, so a backfill makes none."""
    from pipeline.scoring.list_policies import night_policies

    policies = night_policies(night.project, night.date, sequence_files(night))
    return policies if is_live(night) else replace(policies, named={})


def staged_lists(
    night: Night,
    release: Release,
    folders: dict[str, Path],
    policies: Policies,
    carried: Carried,
    stack: ExitStack,
) -> "tuple[Files, Files | None, list[Result]]":
    """The models' main lists, the named lists, and the gate's results on both.

    They stay staged for as long as `stack` is open.
    """
    from pipeline.gates.list_facts import expected_of
    from pipeline.gates.lists import check_lists
    from pipeline.releases.resting import lately_served
    from pipeline.scoring.job import recipients_of, score

    storage, spark = night.project.storage, night.project.spark
    due = {k: each for k, each in policies.named.items() if name_and_arm(k)[0] not in carried}
    made = replace(policies, named=due)
    users = recipients_of(night, list(made.lists))
    resting = lately_served(night, list(made.lists)) if is_live(night) else None
    scored = users.join(resting, "user_id", "left") if resting else users
    root = storage.shared(stack.enter_context(storage.scratch()))
    main, others = score(night, folders, release.versions, made, scored, root)
    named = others if made.named else None
    lists = main.frame(spark), named.frame(spark) if named else None
    return main, named, check_lists(night.config, expected_of(night, folders, made, users), *lists)


def write_lists(
    night: Night,
    release: Release,
    folders: dict[str, Path],
    policies: Policies,
    carried: Carried,
    stack: ExitStack,
) -> tuple[list[dict[str, Any]], int, Files | None]:
    """Commit the models' lists, if they pass the gate.

    Returns the gate's results, the table's version, and the named lists, which are only staged.
    """
    from pipeline.gates.last_night import remember_settings
    from pipeline.gates.runner import enforce
    from pipeline.scoring.default_lists import write_default_lists

    main, named, found = staged_lists(night, release, folders, policies, carried, stack)
    checks = enforce(night, "lists", found)
    remember_settings(night)
    version = night.project.tables.commit(main, [night.date])
    # A backfill of the live night must leave what visitors are served.
    if is_live(night) or night.date != live_date(night.project):
        write_default_lists(night, folders, policies, is_live(night))
    return checks, version, named
