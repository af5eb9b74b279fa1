"""Read those of a source's files, or of a database's days, that are new or have changed."""

import logging
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import DataFrame

from pipeline.config.sources import Events
from pipeline.ingestion.database_days import read_days
from pipeline.ingestion.entries import EARLIER, Entries, Stamp
from pipeline.ingestion.forgotten import without_forgotten
from pipeline.ingestion.meaning import clock_digest
from pipeline.ingestion.parsed import Reader, parse_files
from pipeline.ingestion.stamps import stamp_files
from pipeline.ingestion.stored import Stored
from pipeline.sources.discovery import find_files_and_tables
from pipeline.sources.reading import blaming_settings, read_source
from pipeline.sources.source_file import SourceFile
from pipeline.tables.files import Files

log = logging.getLogger(__name__)

REMOVED = Stamp("removed", "removed")  # by a Delta table's log; such a file has no rows
SAMPLE_FILES, SAMPLE_BYTES = 1000, 200_000_000


class Scan(NamedTuple):
    stamps: dict[str, Stamp]  # of each file that the source holds now
    read: Reader
    exports: set[str]  # those that are no part of a table, and so may cover other times than before


class Reading(NamedTuple):
    """The parsed rows of one source in one load."""

    source: Events
    parsed: Files
    entries: Entries  # of the files that were read
    rewritten: list[str]  # those exports whose content has changed


def read_changes(
    stored: Stored, source: Events, scratch: Path, limit: int | None
) -> tuple[dict[str, Stamp], Reading | None]:
    """Returns the stamps of all its files too. With `limit`, it reads a sample of so many rows."""
    project, known = stored.project, stored.known
    with blaming_settings(source, source.section):
        stamps, text_of, exports = _scan(stored, source, scratch, limit)
        stamps = without_forgotten(stamps, stored.forgotten, known)
        changed = [n for n, now in stamps.items() if not now.gives_rows_of(Stamp.of(known.get(n)))]
        if not (names := list(stamps) if stored.repair or not stored.is_whole else changed):
            return stamps, None
        others = {n: known[n] for n in (known.keys() & stored.seen_by(source).keys()) - set(names)}
        parsed, read = parse_files(project, source, scratch, text_of, names, others)
    # Under another clock all times have moved, so they cannot show that a file is rolling.
    clock = clock_digest(project.config, source)
    has_same_clock = stored.note.get("clocks", {}).get(source.name, clock) == clock
    rewritten = [
        name
        for name in sorted(read.keys() & known.keys() & exports)
        if not stamps[name].has_content_of(Stamp.of(known[name]))
        and (name + EARLIER in known or has_same_clock)
    ]
    return stamps, Reading(source, parsed, read, rewritten)


def _scan(stored: Stored, source: Events, scratch: Path, limit: int | None) -> Scan:
    project, own = stored.project, stored.seen_by(source)
    if source.database:
        read_fetched, stamps = read_days(stored, source, scratch, limit)
        return Scan(stamps, read_fetched, set())
    files, tables = find_files_and_tables(project.config, source, source.section)
    by_name = {file.name: file for file in (spread(files) if limit else files)}

    def read(names: list[str], lazily: bool) -> DataFrame:
        chosen = [by_name[name] for name in names if name in by_name]
        log.info("ingest: %s: reading %d of %d event files", source.name, len(chosen), len(files))
        text = read_source(project, chosen, source, source.section, scratch, lazily and not limit)
        return text.limit(limit) if limit else text

    in_tables = (name for name in own if any(map(Path(name).is_relative_to, tables)))
    stamps = stamp_files(project.config, source, list(by_name.values()), own)
    stamps = dict.fromkeys(in_tables if tables else (), REMOVED) | stamps
    return Scan(stamps, read, {name for name, file in by_name.items() if not file.table})


def spread(files: list[SourceFile]) -> list[SourceFile]:
    """Files for a sample, evenly spaced back from the last."""
    size = sum(file.state[0] for file in files)
    return files[:: -max(len(files) // SAMPLE_FILES, size // SAMPLE_BYTES) - 1][::-1]
