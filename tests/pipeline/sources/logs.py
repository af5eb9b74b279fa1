"""A small log of daily files, which the tests of moves, losses and damage share."""

from collections import Counter

import pyarrow as pa

from pipeline.ingestion.entries import Stamp, read_entries
from pipeline.tables.declarations import SOURCE_FILES, TABLES
from tests.projects import HEADER, make_project, nightrec, rows


def text(number, count=30):
    """One event each of users who come on this day only."""
    return "".join(f"u{number}-{n},i{n},2024-03-0{number} 10:{n:02},5\n" for n in range(count))


def day(number, count=30, more="", folder="events"):
    return {f"{folder}/{number}.csv": HEADER + text(number, count) + more}


def ingest(project, files=None, *flags, **config):
    """Write the files and the config, and return the exit status."""
    return nightrec(make_project(project.config.file.parent, files, **config), "ingest", *flags)


def by_file(project):
    return Counter(name for (name,) in rows(project, "events", "source_file"))


def events(project):
    return rows(project, "events", "user_id", "item_id", "event_time", "rating")


def versions(project):
    return {name: project.tables.version(each) for name, each in TABLES.items()}


def as_released(project):
    """Leave `source_files` as the first release wrote it: with short stamps, and no note."""
    entries = [e | {"stamp": Stamp.of(e).state} for e in read_entries(project.tables).values()]
    project.tables.write(SOURCE_FILES, pa.Table.from_pylist(entries, SOURCE_FILES.schema))
