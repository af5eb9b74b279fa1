"""Treat each day of a database table as a file, and read only the days that may have changed."""

import logging
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.sources import Events
from pipeline.ingestion.entries import EPOCH, Stamp
from pipeline.ingestion.parsed import Reader
from pipeline.ingestion.stamps import event_settings
from pipeline.ingestion.stored import Stored
from pipeline.runs.fingerprints import fingerprint
from pipeline.sources.database import Relation
from pipeline.sources.day_digests import DayDigests, around, day_digests
from pipeline.sources.reading import read_source
from pipeline.sources.source_file import READER_VERSION
from pipeline.sources.times import parse_time

log = logging.getLogger(__name__)

UNDATED = "undated"
MOST_CONNECTIONS = 8
FIRST_REAL_DAY = 2  # a time of zero or before it stands for none

Figures = dict[str, tuple[Any, ...]]  # by day, the count and digest of the rows that were fetched


def read_days(
    stored: Stored, events: Events, scratch: Path, limit: int | None
) -> tuple[Reader, dict[str, Stamp]]:
    """Return a reader of changed days' text, with the day as `source_file`, and all days' stamps.

    As with a file, a stamp's `state` is cheap and says whether to look: it is of the database's
    own digests. Its `content` is of the fetched rows, and says whether to load them.
    """
    project, seen = stored.project, stored.seen_by(events)
    relation = Relation(project, events, events.section)
    read_with = fingerprint(READER_VERSION, event_settings(project.config, events))
    digests = None if limit else day_digests(relation, events)
    own = [name for name in seen if name.rpartition("/")[0] == events.label]
    # A day that is no longer forgotten must be looked for again.
    shared = read_with, relation.schema.simpleString(), stored.forgotten

    def state_of(name: str) -> str | None:
        day = _number(name)
        return fingerprint(shared, digests.near(day)) if digests and day is not None else None

    unchanged = {n: Stamp.of(seen[n]) for n in own if Stamp.of(seen[n]).state == state_of(n)}
    if stored.repair or not stored.is_whole:
        unchanged = {}
    stale = _stale_days(digests, own, list(unchanged)) if digests and unchanged else None
    connections = min(project.spark.sparkContext.defaultParallelism, MOST_CONNECTIONS)
    conditions = digests.covering(stale, connections) if digests else [""]
    rows = reduce(DataFrame.union, map(relation.rows, conditions))
    files = relation.dump(rows.limit(limit) if limit else rows, scratch)
    text = _by_day(read_source(project, files, events, events.section, scratch), events)
    figures = _figures(text, events)
    fetched = set(figures)

    def read(names: list[str], lazily: bool) -> DataFrame:
        # A filter parses each time again, so there is none where all days are wanted.
        return text if fetched <= set(names) else text.where(F.col("source_file").isin(names))

    log.info(
        "ingest: fetched %s rows of %s", f"{sum(n for n, _ in figures.values()):,}", events.label
    )
    if stale is not None:  # of the days beside the stale ones, only a part was fetched
        whole = {*stale, None}
        figures = {name: each for name, each in figures.items() if _number(name) in whole}
    filled = [*figures, *(name for name in unchanged if seen[name].get("read", 1))]
    stamps = {}
    for name in (*figures, *_emptied(own, filled)):
        content = fingerprint(figures.get(name, name))
        stamps[name] = Stamp(state_of(name) or fingerprint(read_with, content), content, read_with)
    return read, stamps | unchanged


def _by_day(text: DataFrame, events: Events) -> DataFrame:
    time = parse_time(F.col("time"), events.time_format)
    return text.withColumn("day", F.to_date(time)).withColumn("source_file", _name(events))


def _name(events: Events) -> Column:
    day = F.coalesce(F.col("day").cast("string"), F.lit(UNDATED))
    return F.concat(F.lit(f"{events.label}/"), day)


def _figures(text: DataFrame, events: Events) -> Figures:
    # In halves, as Spark adds up long integers far quicker than decimals.
    digest = F.col("digest")
    halves = F.sum(F.shiftright(digest, 32)), F.sum(digest.bitwiseAND(2**32 - 1))
    days = text.select("day", F.xxhash64("raw").alias("digest")).groupBy("day")
    sums = days.agg(F.count("*"), *halves).withColumn("day", _name(events))
    return {name: (rows, Decimal((high << 32) + low)) for name, rows, high, low in sums.collect()}


def _number(name: str) -> int | None:
    """Count the days from 1970 to one that is called like `orders/2024-03-09`."""
    with suppress(ValueError):
        return (date.fromisoformat(name.rpartition("/")[2]) - EPOCH.date()).days
    return None


def _numbers(names: list[str]) -> set[int]:
    return {day for day in map(_number, names) if day is not None}


def _stale_days(digests: DayDigests, known: list[str], unchanged: list[str]) -> set[int]:
    """The project's days that may hold other rows than were stored, new days among them."""
    same = _numbers(unchanged)
    # An unchanged day's state vouches for the three of the database's days that it was made of.
    changed = digests.by_day.keys() - around(same)
    return (_numbers(known) - same) | around(changed)


def _emptied(known: list[str], filled: list[str]) -> list[str]:
    """The known days whose rows were deleted or moved.

    Days before the table's first row were purged. Like a deleted file, they keep their events.
    """
    first = min((day for day in _numbers(filled) if day >= FIRST_REAL_DAY), default=None)
    if first is None:
        return []
    empty = sorted(set(known) - set(filled))
    return [name for name in empty if (day := _number(name)) is None or day > first]
