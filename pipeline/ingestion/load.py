"""Commit one load: add its rows to each table, and take out those that they replace."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from pipeline.ingestion.changes import Reading
from pipeline.ingestion.earlier_exports import Uncovered
from pipeline.ingestion.entries import total
from pipeline.ingestion.logins import first_logins, visitors_of_erased
from pipeline.ingestion.stored import Stored
from pipeline.tables.batches import Batches, with_constants, write
from pipeline.tables.declarations import INT, LOGINS, REJECTS, TEXT
from pipeline.tables.erased import Erased
from pipeline.tables.files import Files, write_files


class Load:
    def __init__(
        self, stored: Stored, changed: list[str], scratch: Path, uncovered: Uncovered | None = None
    ) -> None:
        self.stored, self.changed, self.uncovered = stored, changed, uncovered
        self.scratch = stored.project.storage.shared(scratch)
        self.project, self.number = stored.project, stored.next_load()
        self.is_replaced = _is_in("source_file", changed)
        self.is_outdated = self.is_replaced | (uncovered.revisited if uncovered else False)

    def numbered(self, rows: Batches) -> Batches:
        return rows.map(partial(with_constants, load=pa.scalar(self.number, INT)))

    def commit(
        self, readings: list[Reading], kept: Sequence[Files], copies: Sequence[Files]
    ) -> None:
        """`kept` and `copies` have one part for each source."""
        tracked = [each.parsed for each in readings if each.source.columns.visitor is not None]
        also = []  # the stored rows of visitors who turn out to be erased users
        if tracked and (erased := Erased.of(self.project.tables)):
            visitors = visitors_of_erased(joined(tracked).frame(self.project.spark))
            # A visitor who has another user's id was spared.
            if visitors := [id_ for id_ in visitors if erased.has(id_)]:
                also = [_is_in("user_id", visitors)]
        superseded = self._superseded(copies, readings)
        if tracked or self.stored.files(LOGINS).paths:
            self._commit(self._logins(tracked), [])
        self._commit(self._rejects(readings), also)
        self._commit(joined(copies), also)
        self._commit(joined(kept), also + superseded)

    def _superseded(self, copies: Sequence[Files], readings: list[Reading]) -> list[pc.Expression]:
        """Select the stored events that have become copies, as a later version has come."""
        read = [name for each in readings for name in each.entries]
        is_old = pc.field("version").is_valid() & ~_is_in("source_file", read)
        found = joined(copies).dataset().to_table(["source", "event_id"], is_old)
        ids = found.group_by("source").aggregate([("event_id", "distinct")]).to_pydict().values()
        return [
            _is_in("source", [name]) & _is_in("event_id", own)
            for name, own in zip(*ids, strict=True)
        ]

    def _logins(self, parsed: list[Files]) -> Files:
        root, paths = self.scratch / LOGINS.name, []
        if parsed:
            logins = first_logins(joined(parsed).frame(self.project.spark))
            paths = write_files(LOGINS, logins.withColumn("load", F.lit(self.number)), root)
        return Files(LOGINS, root, paths)

    def _rejects(self, readings: list[Reading]) -> Files:
        root, paths = self.scratch / REJECTS.name, []
        columns = [name for name in REJECTS.columns if name not in ("load", "source")]
        for each in (each for each in readings if total(each.entries, "rejected")):
            rows = each.parsed.batches(
                self.project.spark, columns, pc.field("status") == "rejected"
            )
            rows = rows.map(partial(with_constants, source=pa.scalar(each.source.name, TEXT)))
            paths += write(self.numbered(rows), root, REJECTS.partition)
        return Files(REJECTS, root, paths)

    def _commit(self, new: Files, also_outdated: list[pc.Expression]) -> None:
        """Add the rows, and write the older loads of changed or damaged files again."""
        spark, tables, table = self.project.spark, self.project.tables, new.table
        stored, paths = self.stored.files(table), new.paths
        is_unwanted = pc.scalar(False)
        for each in also_outdated:
            is_unwanted |= each
        is_outdated = (self.is_replaced if table is REJECTS else self.is_outdated) | is_unwanted
        has_any = self.changed or also_outdated
        outdated = list(count_by(spark, "load", stored, is_outdated)) if has_any else []
        if not self.stored.is_whole:
            tables.drop_if_unreadable(table)
            committed = tables.files(table)
            outdated += map(int, replace(committed, paths=committed.damaged()).by_partition())
        if outdated:
            stays = pc.field("load").isin(outdated) & ~is_outdated
            rest = stored.batches(spark, table.columns, stays)
            paths = paths + write(rest, new.root, table.partition)
        if self.uncovered and table is not REJECTS:
            stays = (pc.field("table") == table.name) & ~is_unwanted
            rows = self.uncovered.rows.batches(spark, table.columns, stays)
            paths = paths + write(rows, new.root, table.partition)
        if paths or outdated or tables.version(table) < 0:
            tables.commit(Files(table, new.root, paths), [self.number, *outdated])


def joined(parts: Sequence[Files]) -> Files:
    """Files of one table that lie under one folder."""
    return replace(parts[0], paths=[path for each in parts for path in each.paths])


def count_by(
    spark: SparkSession, column: str, files: Files, where: pc.Expression = None
) -> Counter[Any]:
    if not files.paths:
        return Counter()
    return sum(files.batches(spark, [column], where).map(_value_counts).collect(), Counter())


def _is_in(column: str, values: list[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(values, TEXT))


def _value_counts(rows: pa.Table) -> Counter[Any]:
    counts = rows[0].value_counts().to_pylist()
    return Counter({each["values"]: each["counts"] for each in counts})
