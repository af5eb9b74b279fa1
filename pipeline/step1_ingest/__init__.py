"""Bring the tables in line with the source files. Ingest has no date: it reads all that is new."""

from pipeline.project import Project
from pipeline.step1_ingest.events import ingest_events
from pipeline.step1_ingest.snapshots import ingest_snapshots
from pipeline.step1_ingest.sources import find_files


def run(project: Project, force: bool = False) -> None:
    event_files = find_files(project.config, "events")
    with project.store.lock("ingest"):
        ingest_snapshots(project, force)
        ingest_events(project, event_files, force)
