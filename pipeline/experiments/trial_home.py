"""A throwaway home for another config, which reads the real one wherever their data is the same."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.config import Config
from pipeline.ingestion.snapshots import changed_snapshots
from pipeline.night import run_step
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runs.results import SequencesResult
from pipeline.steps.ingest import Ingest, refuse_bad_lists
from pipeline.tables.declarations import ERASED, RELEASES, SERVED, SNAPSHOTS, TABLES, USERS

log = logging.getLogger(__name__)


@contextmanager
def trial_night(night: Night, other: Config) -> Iterator[tuple[Night, str]]:
    """The night under the other config with its sequences ready, and a digest of its events."""
    project = night.project
    with project.storage.scratch() as scratch:
        trial = Project(other, project.storage.shared(scratch) / "home")
        trial.spark, own = project.spark, Night(trial, night.date)
        if _events(other) == _events(night.config):
            anew = {each.name for each in SNAPSHOTS if _differs(each.name, night.config, other)}
            trial.tables.borrowed = dict.fromkeys(TABLES.keys() - anew, project.storage)
            with changed_snapshots(trial, False, scratch):
                content = night.result(SequencesResult).content
            refuse_bad_lists(trial)
        else:
            log.info("The other config reads the events differently, so they are read again.")
            trial.tables.borrowed = {e.name: project.storage for e in (ERASED, RELEASES, SERVED)}
            Ingest().run(trial)
            for step in ("validate", "clicks", "sequences"):
                run_step(own, step)
            content = own.result(SequencesResult).content
        yield own, content


def _events(config: Config) -> Any:
    """Without an item file, the table `items` is made of the events too."""
    names = "events", "clicks", "timezone"
    return [getattr(config, n) for n in names], config.retention.visitor_days, config.items is None


def _differs(table: str, *configs: Config) -> bool:
    def read_by(config: Config) -> Any:
        conditions = {each.users for each in config.every_list.values() if table == USERS.name}
        return getattr(config, table) and (
            getattr(config, table),
            config.markets,
            conditions - {None},
        )

    return bool(read_by(configs[0]) != read_by(configs[1]))
