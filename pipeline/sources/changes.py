"""Stamp each event file, or each day of a database, to tell which ones must be read."""

import logging
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.project import Project
from pipeline.sources import database
from pipeline.sources.discovery import stamp_files
from pipeline.sources.entries import Entries, Stamp
from pipeline.sources.reading import read_source

log = logging.getLogger(__name__)

Reader = Callable[[list[str]], DataFrame]  # the text of the named files


def scan_source(project: Project, known: Entries, scratch: Path) -> tuple[dict[str, Stamp], Reader]:
    """Return the stamp of each file that the source holds now, and a way to read some of them."""
    source = project.config.events
    files = database.files_of(project, source, "events", scratch)
    if source.database:
        text = read_source(project, files, source, "events", scratch)
        text, stamps = database.by_day(project, text, list(known))
        return stamps, lambda names: text.where(F.col("source_file").isin(names))

    def read(names: list[str]) -> DataFrame:
        log.info("ingest: reading %d of %d event files", len(names), len(files))
        by_name = {file.name: file for file in files}
        return read_source(project, [by_name[name] for name in names], source, "events", scratch)

    return stamp_files(project.config, files, known), read
