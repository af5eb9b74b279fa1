"""Treat each day of a database table as a file, and read only the days that may have changed."""

from datetime import date, timedelta
from functools import reduce
from pathlib import Path

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.sources.database import files_of
from pipeline.sources.discovery import event_settings
from pipeline.sources.entries import Stamp
from pipeline.sources.formats.schema import folded
from pipeline.sources.meaning import settings_digest
from pipeline.sources.parsing import parse_time
from pipeline.sources.reading import read_source
from pipeline.sources.source_file import READER_VERSION
from pipeline.sources.stored import Stored

UNDATED = "undated"


def read_days(
    stored: Stored, known: list[str], scratch: Path, limit: int | None
) -> tuple[DataFrame, dict[str, Stamp]]:
    """The rows as text, with their day as `source_file`, and each day's stamp.

    A known day with no rows counts as emptied if it lies between days that have rows. Any other
    such day counts as a deleted file, and keeps its events.
    """
    project, events = stored.project, stored.project.config.events
    settings = event_settings(project.config)
    read_with = fingerprint(READER_VERSION, settings)
    since = _first_day(stored, read_with)

    def choose(rows: DataFrame) -> DataFrame:
        nonlocal since
        is_recent = _is_recent(project, rows, since) if since else None
        if is_recent is None:
            since = None
            return rows.limit(limit) if limit else rows
        return rows.where(is_recent)

    files = files_of(project, events, "events", scratch, choose)
    text = read_source(project, files, events, "events", scratch)
    time = parse_time(F.col("time"), events.time_format)
    day = F.coalesce(F.to_date(time).cast("string"), F.lit(UNDATED))
    text = text.withColumn("source_file", F.concat(F.lit(f"{events.label}/"), day))
    digest = F.sum(F.xxhash64("raw").cast("decimal(38,0)"))
    sums = text.groupBy("source_file").agg(F.count("*"), digest)
    rows = {name: tuple(figures) for name, *figures in sums.collect()}
    undated, first = f"{events.label}/{UNDATED}", f"{events.label}/{since or ''}"
    dated = sorted(set(rows) - {undated})
    emptied = [n for n in known if dated and (dated[0] < n < dated[-1] or n == undated)]
    stamps = {}
    for name in (each for each in (*rows, *emptied) if each >= first):
        state = fingerprint(READER_VERSION, rows.get(name), settings)
        stamps[name] = Stamp(state, fingerprint(rows.get(name, name)), read_with)
    return text, stamps


def _first_day(stored: Stored, read_with: str) -> date | None:
    """Where the look-back starts; None if the whole table must be read."""
    config = stored.project.config
    own = [e for name, e in stored.entries.items() if name.startswith(f"{config.events.label}/")]
    newest = max((e for e in own if e["last_time"]), key=lambda e: e["last_time"], default=None)
    is_settled = (
        all(entry["stamp"] for entry in own)  # else the last load was killed
        and Stamp.of(newest).settings == read_with
        and stored.note.get("settings") == settings_digest(config)
    )
    if not newest or not is_settled or stored.look_back is None:
        return None
    return newest["last_time"].astimezone(config.zone).date() - stored.look_back


def _is_recent(project: Project, rows: DataFrame, since: date) -> Column | None:
    """A condition that Spark hands to the database; None if the time's type allows none."""
    events = project.config.events
    given = events.columns.time
    names = [
        name
        for n, name in enumerate(rows.columns)
        if n == given or folded(name) == folded(str(given))
    ]
    if len(names) != 1 or events.fill_within is not None or events.time_format != "auto":
        return None
    column, kind = F.col(f"`{names[0]}`"), rows.schema[names[0]].dataType
    start = project.start_of(since) - timedelta(hours=1)  # to see that the table goes further back
    if isinstance(kind, T.NumericType):  # seconds to nanoseconds; other numbers are read each time
        units = (1, 10**3, 10**6, 10**9)
        are_old = (column.between(10**9 * n, int(start.timestamp()) * n) for n in units)
        return ~reduce(Column.__or__, are_old) | column.isNull()
    if isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        return (column >= F.lit(start).cast(kind)) | column.isNull()
    return None
