"""Apply retention. Ages count back from the newest night, so a stopped project loses nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from pipeline.export.followers import catch_up
from pipeline.maintenance.compaction import compact_loads
from pipeline.project import Project
from pipeline.releases import decisions
from pipeline.releases.entries import Serving
from pipeline.releases.ledger import read_ledger
from pipeline.report import report_key
from pipeline.runs import failures
from pipeline.runs.context import Night
from pipeline.runs.results import PublishResult, SequencesResult
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.storage import STAGING
from pipeline.tables.declarations import RELEASES, SERVED, TABLES

# A killed run may have left any one of these alone.
MODEL_FILES = (".safetensors", ".partial", "/users.json")


@dataclass(frozen=True)
class Retention:
    """The config's retention, and what is kept in spite of it for `live` and for rollbacks."""

    project: Project
    newest: date
    servings: list[Serving]
    versions: set[tuple[str, str]]

    @classmethod
    def of(cls, project: Project) -> "Retention":
        ledger, rollbacks = read_ledger(project), project.config.retention.rollbacks
        newest = ledger.live_date or max(project.recorded_days(), default=project.today())
        servings = decisions.retained_servings(ledger, rollbacks)
        return cls(project, newest, servings, decisions.retained_versions(ledger, rollbacks))

    def expiry(self, day: date, key: str) -> date:
        return day + timedelta(days=getattr(self.project.config.retention, key))

    def may_drop(self, day: date, key: str) -> bool:
        is_needed = key == "lists_days" and any(each.date == day for each in self.servings)
        return self.expiry(day, key) <= self.newest and not is_needed


def prune(project: Project, dry_run: bool) -> Iterator[str]:
    """Delete what has expired, and yield a line for each thing that goes."""
    with project.locks.hold(IN_USE):
        for line in _expired(project, dry_run):
            yield line
            project.locks.require_held()  # or a step may have started on what goes next


def _expired(project: Project, dry_run: bool) -> Iterator[str]:
    if not dry_run:
        catch_up(project)
    retention = Retention.of(project)
    yield from _nights(retention, dry_run)
    yield from _pages(retention, dry_run)
    yield from _tables(retention, dry_run)
    if leftovers := project.storage.find(f"{STAGING}/*"):
        yield f"staging: {len(leftovers)} folders that killed runs left"
        if not dry_run:
            project.storage.delete(STAGING)
    yield from _versions(retention, dry_run)
    # Merging comes last, as it writes, and the disk may have been full.
    yield from compact_loads(project, dry_run)
    if not dry_run:
        project.tables.compact(RELEASES)


def _tables(retention: Retention, dry_run: bool) -> Iterator[str]:
    project, tables = retention.project, retention.project.tables
    served_on = {each.id: each.date for each in read_ledger(project).servings}
    for table in (each for each in TABLES.values() if each.retention):
        held = tables.files(table).by_partition()
        # A night that was killed before its entry in the ledger leaves lists that never were live.
        days = {
            p: served_on.get(p, date.min) if table is SERVED else date.fromisoformat(p)
            for p in held
        }
        if due := [p for p in held if retention.may_drop(days[p], str(table.retention))]:
            first, *_, last = sorted(days[p] for p in due * 2)
            yield f"{table.name}: {len(due)} nights, {first} to {last}"
            if not dry_run:
                tables.write(table, table.schema.empty_table(), due)
    for table in TABLES.values():
        if files := tables.vacuum(table, tables.replaced_days, dry_run):
            yield f"{table.name}: {files} replaced files"
        if not dry_run:
            tables.clean_log(table)


def _nights(retention: Retention, dry_run: bool) -> Iterator[str]:
    dates = (failure["date"] for failure in failures.standing(retention.project))
    failed = {date.fromisoformat(day) for day in dates if day}
    for day in sorted(failed.union(retention.project.recorded_days())):
        night = Night(retention.project, day)
        if retention.may_drop(day, "lists_days") and retention.may_drop(day, "sequences_days"):
            yield f"{day}: records and report"
            if not dry_run:
                _remove_night(night)
            continue
        if retention.may_drop(day, "lists_days") and not dry_run:
            night.invalidate(PublishResult)
        if retention.may_drop(day, "sequences_days"):
            if _weight_folders(night):
                yield f"{day}: checkpoints and trained weights"
            if not dry_run:
                night.invalidate(SequencesResult)
                remove_weights(night)


def _pages(retention: Retention, dry_run: bool) -> Iterator[str]:
    """Those of backtests and previews, and the reports of nights that failed before any record."""
    storage, recorded = retention.project.storage, retention.project.recorded_days()
    for key in storage.find("reports/????-??-??*.html"):
        night = Night(retention.project, date.fromisoformat(key.removeprefix("reports/")[:10]))
        goes_with_night = key == report_key(night) and night.date in recorded
        if retention.may_drop(night.date, "lists_days") and not goes_with_night:
            yield key
            if not dry_run:
                storage.delete(key)


def _weight_folders(night: Night) -> list[str]:
    """The folders of checkpoints, of a study's models, and of weights that were not registered."""
    keys = night.project.storage.find(night.key("*/*/**/*"))
    files = (key for key in keys if key.endswith(MODEL_FILES))
    return sorted({"/".join(key.split("/")[:4]) for key in files})


def remove_weights(night: Night) -> None:
    """Delete the weights in a night's folder. The night would then train again."""
    for key in [*_weight_folders(night), night.key("models")]:
        night.project.storage.delete(key)


def _remove_night(night: Night) -> None:
    from pipeline.gates.data_docs import remove_from_data_docs

    remove_from_data_docs(night)
    failures.forget(night.project, night.date)
    night.project.locks.discard(f"{night.date}-*")
    for key in (report_key(night), night.key()):
        night.project.storage.delete(key)


def _versions(retention: Retention, dry_run: bool) -> Iterator[str]:
    from pipeline.releases.registry import Registry

    registry = Registry(retention.project)
    versions = {(each.tags["model"], str(each.version)): each for each in registry.versions()}
    kept = retention.versions | {
        key
        for key, each in versions.items()
        if not retention.may_drop(date.fromisoformat(each.tags["date"]), "versions_days")
        # A search leaves out aliases, and a user's own alias keeps a version.
        or registry.client.get_model_version(each.name, each.version).aliases
    }
    for key in kept & versions.keys():
        kept |= set(re.findall(r"(\w+)/(\d+)", versions[key].tags.get("dependencies", "")))
    for each in (each for key, each in versions.items() if key not in kept):
        yield f"{each.name} version {each.version}, of {each.tags['date']}"
        if not dry_run:
            registry.delete(each)
    in_use = {versions[key].run_id for key in kept & versions.keys()}
    runs = registry.runs_of_nights()
    due = [r for r in runs if retention.may_drop(runs[r], "runs_days") and r not in in_use]
    if due:
        yield f"{len(due)} runs in MLflow, up to the night of {max(runs[each] for each in due)}"
    for run_id in () if dry_run else due:
        registry.delete_run(run_id)
