"""Apply retention. Ages count back from the newest night, so a stopped project loses nothing."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from pipeline.night import Night
from pipeline.project import Project
from pipeline.registry.releases import History, Serving, rollback_targets, servings
from pipeline.step9_report import report_path
from pipeline.tables.declarations import RECOMMENDATIONS, TABLES


@dataclass(frozen=True)
class Retained:
    """What is live, the champion, and what a rollback needs."""

    project: Project
    newest: date
    needed: list[Serving]
    versions: set[tuple[str, str]]

    @classmethod
    def of(cls, project: Project) -> "Retained":
        store, rollbacks = project.store, project.config.retention.rollbacks
        needed = servings(store)[-1:] + rollback_targets(store)[:rollbacks]
        releases = [each.release for each in needed] + History.of(store).releases[-1:]
        versions = {pair for release in releases for pair in release.versions.items()}
        newest = project.live_date() or max(project.recorded_days(), default=project.today())
        return cls(project, newest, needed, versions)

    def expiry(self, day: date, key: str) -> date:
        return day + timedelta(days=getattr(self.project.config.retention, key))

    def has_expired(self, day: date, key: str) -> bool:
        return self.expiry(day, key) <= self.newest

    def may_drop(self, day: date, key: str) -> bool:
        is_needed = key == "lists_days" and any(each.date == day for each in self.needed)
        return self.has_expired(day, key) and not is_needed


def prune(project: Project, dry_run: bool) -> Iterator[str]:
    """Yields a line for each thing that goes."""
    store = project.store
    with store.in_use(alone=True):
        retained = Retained.of(project)
        yield from _nights(retained, dry_run)
        for table in TABLES.values():
            if table.retention:
                held = project.days_in(table)
                if days := [day for day in held if retained.may_drop(day, table.retention)]:
                    yield f"{table.name}: {len(days)} nights, {days[0]} to {days[-1]}"
                    if not dry_run:
                        store.write(table, table.schema.empty_table(), days)
            keep = [each.lists_version for each in retained.needed if table is RECOMMENDATIONS]
            if files := store.vacuum(table, project.config.retention.replaced_days, keep, dry_run):
                yield f"{table.name}: {files} replaced files"
        if leftovers := list(store.staging.glob("*")):
            yield f"staging: {len(leftovers)} folders that killed runs left"
            if not dry_run:
                shutil.rmtree(store.staging)
        yield from _versions(retained, dry_run)


def _nights(retained: Retained, dry_run: bool) -> Iterator[str]:
    project = retained.project
    for day in project.recorded_days():
        night = Night(project, day)
        if retained.may_drop(day, "lists_days") and retained.may_drop(day, "sequences_days"):
            yield f"{day}: records and report"
            if not dry_run:
                _remove_night(night)
            continue
        if retained.may_drop(day, "lists_days") and not dry_run:
            night.forget("publish")
        if retained.may_drop(day, "sequences_days"):
            if _weight_folders(night):
                yield f"{day}: checkpoints and trained weights"
            if not dry_run:
                night.forget("sequences")
                remove_weights(night)


def _weight_folders(night: Night) -> list[Path]:
    """Those of training, and of each model that a study or a search has kept."""
    files = (path.relative_to(night.folder) for path in night.folder.glob("*/*/**/*.safetensors"))
    return sorted({night.folder.joinpath(*path.parts[:2]) for path in files})


def remove_weights(night: Night) -> None:
    """The registry has its own copy of a finished night's."""
    for folder in _weight_folders(night):
        shutil.rmtree(folder)


def _remove_night(night: Night) -> None:
    from pipeline.gates.data_docs import remove_from_data_docs

    remove_from_data_docs(night.config.home_path, night.date)
    report_path(night).unlink(missing_ok=True)
    for file in night.config.home_path.glob(f"failures/{night.date}-*"):
        file.unlink()
    shutil.rmtree(night.folder)


def _versions(retained: Retained, dry_run: bool) -> Iterator[str]:
    from pipeline.registry.tracking import Registry

    registry = Registry(retained.project)
    for each in registry.versions():
        day, name = date.fromisoformat(each.tags["date"]), (each.tags["model"], str(each.version))
        if name in retained.versions or not retained.has_expired(day, "versions_days"):
            continue
        # A search leaves out aliases, and a user's own alias keeps a version.
        if not registry.client.get_model_version(each.name, each.version).aliases:
            yield f"{each.name} version {each.version}, of {day}"
            if not dry_run:
                Night(retained.project, day).forget("evaluate")
                registry.delete(each)
