"""Bring the tables in line with the source files."""

from pipeline.project import Project
from pipeline.runs.step import UndatedStep
from pipeline.runtime.locks import IN_USE
from pipeline.sources.days import update_days


class Ingest(UndatedStep):
    """Read the source files that are new or have changed."""

    name, spark = "ingest", True

    def run(self, project: Project, force: bool = False, allow_shrink: bool = False) -> None:
        from pipeline.sources.events import ingest_events
        from pipeline.sources.snapshots import changed_snapshots

        locks, storage = project.locks, project.storage
        with locks.hold(IN_USE, shared=True), locks.hold("ingest"), storage.scratch() as scratch:
            # The snapshots are committed last, so that a refusal of any file changes no table.
            with changed_snapshots(project, force, scratch):
                ingest_events(project, scratch, force, allow_shrink)
            update_days(project)
