"""Bring the tables in line with the source files."""

from functools import partial

from pipeline.histories.days import update_days
from pipeline.project import Project
from pipeline.runs.step import UndatedStep
from pipeline.runtime.locks import IN_USE
from pipeline.tables.declarations import EVENTS

SMALL_BYTES = 64 << 20
PLAIN, PACKING = (".csv", ".tsv", ".json", ".jsonl"), 10  # any other file may be packed that much


class Ingest(UndatedStep):
    """Read the source files that are new or have changed."""

    name, spark = "ingest", True

    def run(self, project: Project, force: bool = False, allow_shrink: bool = False) -> None:
        from pipeline.ingestion.events import ingest_events
        from pipeline.ingestion.labels import update_labels
        from pipeline.ingestion.snapshots import changed_snapshots

        locks, storage = project.locks, project.storage
        with locks.hold(IN_USE, shared=True), locks.hold("ingest"), storage.scratch() as scratch:
            if not (project.started_spark or project.is_small):
                project.is_small = _has_small_source(project)
            # The snapshots are committed last, so that a refusal of any file changes no table.
            with changed_snapshots(project, force, scratch):
                ingest_events(project, scratch, force, allow_shrink)
            update_labels(project)
            update_days(project)
            refuse_bad_lists(project)


def _has_small_source(project: Project) -> bool:
    """Before the first ingest, only the files' sizes can tell."""
    from pipeline.sources.discovery import find_files

    config = project.config
    if any(each.database for each in config.events) or project.storage.find(
        f"tables/{EVENTS.name}"
    ):
        return False
    files = (file for each in config.events for file in find_files(config, each, each.section))
    sizes = (file.state[0] * (1 if file.name.endswith(PLAIN) else PACKING) for file in files)
    return sum(sizes) <= SMALL_BYTES


def refuse_bad_lists(project: Project) -> None:
    """Refuse a list that cannot be made now, and not after the training."""
    from pipeline.scoring import list_policies

    if not project.config.describes_lists:
        return
    list_policies.check_lists(project)
    finders = list_policies.in_item_table, list_policies.in_event_table
    list_policies.require_known_pins(project.config, *(partial(each, project) for each in finders))
