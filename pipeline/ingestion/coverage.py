"""Find the times that a changed file still covers: only its stored rows of those are replaced."""

from datetime import date, timedelta, tzinfo
from typing import NamedTuple

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from pipeline.ingestion.entries import EPOCH

HOUR_MICROS = 3_600_000_000
# Where a file begins with under one row for so many stored ones, those rows are stragglers.
SPARSE = 5
NO_TIME = 1, 0  # a start and an end with nothing between them


class Coverage(NamedTuple):
    """The times that a file covers, in microseconds. Both ends are included."""

    source_file: str
    start: int
    end: int
    is_cut_short: bool  # it has lost its end, and has not moved back in time


def partial_coverages(
    old: DataFrame, new: DataFrame, rolling: set[str], zone: tzinfo
) -> list[Coverage]:
    """The coverage of each changed file that does not replace all its stored rows.

    Both frames have `source_file` and `event_time`. The `rolling` files have dropped rows before.
    """
    found = (_coverage(row, row.source_file in rolling, zone) for row in _spans(old, new))
    return [each for each in found if each]


def _spans(old: DataFrame, new: DataFrame) -> list[Row]:
    """Each file's first and last times, before and now, and where its rows become dense."""
    micros = F.unix_micros("event_time")
    times = old.select("source_file", micros.alias("old")).unionByName(
        new.select("source_file", micros.alias("new")), allowMissingColumns=True
    )
    hours = times.groupBy(
        "source_file", F.floor(F.coalesce("old", "new") / HOUR_MICROS).alias("hour")
    ).agg(
        *(
            figure(side).alias(f"{side}_{name}")
            for side in ("old", "new")
            for name, figure in (("rows", F.count), ("first", F.min), ("last", F.max))
        )
    )
    earlier = Window.partitionBy("source_file").orderBy("hour")
    earlier = earlier.rowsBetween(Window.unboundedPreceding, -1)
    new_before, old_before = (
        F.coalesce(F.sum(name).over(earlier), F.lit(0)) for name in ("new_rows", "old_rows")
    )
    # The best start leaves the most stored rows, and the fewest of the file's, before it.
    start = F.struct(
        (SPARSE * new_before - old_before).alias("cost"),
        F.col("new_first").alias("time"),
        new_before.alias("stragglers"),
    )
    return (
        hours.withColumn("start", F.when(F.col("new_rows") > 0, start))
        .groupBy("source_file")
        .agg(
            F.sum("new_rows").alias("new_rows"),
            *(F.min(name).alias(name) for name in ("old_first", "new_first", "start")),
            *(F.max(name).alias(name) for name in ("old_last", "new_last")),
        )
        .where(F.col("old_first").isNotNull())
        .collect()
    )


def _coverage(span: Row, is_rolling: bool, zone: tzinfo) -> Coverage | None:
    if not span.new_rows:  # a quiet night of a rolling export; any other file was emptied
        return Coverage(span.source_file, *NO_TIME, False) if is_rolling else None
    has_same_days = all(
        _day(before, zone) == _day(now, zone)
        for before, now in ((span.old_first, span.new_first), (span.old_last, span.new_last))
    )
    # A file that is sparse for most of its rows has been thinned out, and has no stragglers.
    start = span.start.time if 2 * span.start.stragglers < span.new_rows else span.new_first
    is_corrected = has_same_days and span.new_last <= span.old_last
    covers_all = start <= span.old_first and span.old_last <= span.new_last
    if (is_corrected or covers_all) and not is_rolling:
        return None
    is_cut_short = span.new_last < span.old_last and span.new_first >= span.old_first
    # Where times are dates, a file may hold only part of the first or last one that it shows.
    start += is_rolling or start > span.old_first
    end = span.new_last - (span.new_last < span.old_last)
    return Coverage(span.source_file, start, end, is_cut_short and not is_rolling)


def _day(micros: int, zone: tzinfo) -> date:
    return (EPOCH + timedelta(microseconds=micros)).astimezone(zone).date()
