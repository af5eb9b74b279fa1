"""Bring the tables in line with the source files. Ingest has no date: it reads all that is new."""

from pipeline.days import update_days
from pipeline.project import Project
from pipeline.step1_ingest.events import ingest_events
from pipeline.step1_ingest.snapshots import changed_snapshots


def run(project: Project, force: bool = False) -> None:
    store = project.store
    with store.in_use(), store.lock("ingest"), store.scratch() as scratch:
        # The snapshots are committed last, so that a refusal of any file changes no table.
        with changed_snapshots(project, force, scratch):
            ingest_events(project, force, scratch)
        update_days(project)
