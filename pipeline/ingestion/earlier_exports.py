"""Keep the rows that a changed file no longer covers, as when a rolling export drops a day.

They pass to a name of their own, such as `orders.csv (earlier exports)`, which counts as a file
that has left the source. So no later reading of the file loses them.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from pipeline.ingestion.changes import Reading
from pipeline.ingestion.coverage import NO_TIME, Coverage, partial_coverages
from pipeline.ingestion.entries import EARLIER, Entries
from pipeline.ingestion.identity import LIKENESS
from pipeline.ingestion.parsed import to_scratch
from pipeline.ingestion.stored import Stored
from pipeline.tables.declarations import COPIES, EVENT_VALUES, EVENTS, LOGINS
from pipeline.tables.files import Files


class Uncovered(NamedTuple):
    """Stored rows that a load takes out with their file's, and writes back."""

    rows: Files  # the columns of `events`, with `table` and `is_cut_off`
    names: list[str]  # of the files that they are written back as
    revisited: pc.Expression  # the rows of earlier exports that the files reach back to

    @classmethod
    def of(
        cls, stored: Stored, parts: list[tuple[DataFrame, list[str]]], read: Entries, scratch: Path
    ) -> Self:
        """`parts` has rows with the names of their files."""
        frames = (rows.select(*EVENTS.columns, "table", "is_cut_off") for rows, _ in parts)
        names = [name for _, each in parts for name in each]
        reached = _reached(stored, {name: read[name] for name in read if name + EARLIER in names})
        return cls(
            to_scratch(reduce(DataFrame.union, frames), stored.project.storage.shared(scratch)),
            names,
            reduce(or_, (_within(pc.field, *each) for each in reached.items()), pc.scalar(False)),
        )


def dropped_out(
    stored: Stored, reading: Reading, allow_shrink: bool
) -> tuple[DataFrame, list[str]] | None:
    """The rows that the rewritten files no longer cover, and the names that they pass to."""
    if not (names := reading.rewritten):
        return None
    project, spark, columns = stored.project, stored.project.spark, reading.source.columns
    new = reading.parsed.frame(spark).where(F.col("source_file").isin(names))
    old = stored_rows(stored, names, _reached(stored, {n: reading.entries[n] for n in names}))
    if columns.version is None:
        # A row from the future is a mistake, which its file may take back.
        old = old.where(F.col("event_time") < project.end_of(project.today()))
        new = new.where(F.col("event_time").isNotNull())
        rolling = {name for name in names if name + EARLIER in stored.entries}
        found = partial_coverages(old, new, rolling, project.config.zone)
    else:  # change records cover only the rows that they name
        found = [Coverage(name, *NO_TIME, False) for name in names]
    if not found:
        return None
    coverages = spark.createDataFrame(
        found, "source_file string, start long, end long, cut boolean"
    )
    micros = F.coalesce(F.unix_micros("event_time"), F.lit(0))
    old, new = (rows.join(F.broadcast(coverages), "source_file", "inner") for rows in (old, new))
    is_outside = (micros < F.col("start")) | (micros > F.col("end"))
    if columns.id is None:
        rows = not_repeated(
            old.where(is_outside), new.where(is_outside), ["source_file", *LIKENESS]
        )
    else:  # the time of an id may have changed
        rows = not_repeated(old.where(is_outside), new, ["source_file", "event_id"])
    rows = rows.withColumn("is_cut_off", F.col("cut") & (micros > F.col("end")))
    rows = rows.where(~(F.col("is_cut_off") & F.lit(allow_shrink)))
    rows = rows.withColumn("source_file", F.concat("source_file", F.lit(EARLIER)))
    return rows, [each.source_file + EARLIER for each in found]


def _reached(stored: Stored, changed: Entries) -> dict[str, tuple[Any, Any]]:
    """By the earlier exports of these files, the times that the files reach back to."""
    spans = {name + EARLIER: entry["span"] for name, entry in changed.items()}
    return {name: span for name, span in spans.items() if span and name in stored.entries}


def stored_rows(stored: Stored, names: list[str], reached: dict[str, tuple[Any, Any]]) -> DataFrame:
    """The files' rows and those of their earlier exports in `reached`, under the files' names."""
    events, copies, logins = (
        stored.files(table).frame(stored.project.spark).withColumn("table", F.lit(table.name))
        for table in (EVENTS, COPIES, LOGINS)
    )
    rows = events.union(copies).unionByName(logins, allowMissingColumns=True)
    revisited = (_within(F.col, name, span) for name, span in reached.items())
    rows = rows.where(reduce(or_, revisited, F.col("source_file").isin(names)))
    return rows.withColumns(
        {"stored_as": F.col("source_file"), "source_file": F.replace("source_file", F.lit(EARLIER))}
    )


def _within(column: Callable[[str], Any], name: str, span: tuple[Any, Any]) -> Any:
    """A condition for Spark or for Arrow, as `column` is `F.col` or `pc.field`."""
    time = column("event_time")
    return (column("source_file") == name) & (time >= span[0]) & (time <= span[1])


def not_repeated(old: DataFrame, new: DataFrame, key: list[str]) -> DataFrame:
    """Let each new row replace one old row with its key, if possible an equal one."""
    digest = F.xxhash64(*EVENT_VALUES, "basket_id", "version")
    repeats = new.groupBy(key).agg(F.collect_list(digest).alias("digests"))
    is_equal = F.array_contains("digests", digest)
    # A copy that has taken over is in both tables, and its two rows share a place.
    order = Window.partitionBy("source_file", *key).orderBy(
        is_equal.desc(), digest, "stored_as", "occurrence"
    )
    rows = old.join(repeats, key, "left").withColumn("place", F.dense_rank().over(order))
    return rows.where(F.col("digests").isNull() | (F.col("place") > F.size("digests")))
