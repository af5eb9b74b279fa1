"""One load's rows, set against what the tables hold."""

from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.project import Project
from pipeline.step1_ingest import identity
from pipeline.tables.batches import Batches, regroup, with_constants, write
from pipeline.tables.declarations import COPIES, EVENT_VALUES, EVENTS, INT, REJECTS, TEXT, Table
from pipeline.tables.store import Files

PARSED_COLUMNS = (*EVENT_VALUES, "source_file", "event_id")
COMPARED = pa.schema([EVENTS.schema.field(name) for name in (*PARSED_COLUMNS, "occurrence")])


class Load:
    def __init__(self, project: Project, number: int, changed: list[str], scratch: Path) -> None:
        self.project, self.number, self.changed, self.scratch = project, number, changed, scratch
        self.is_outdated = pc.field("source_file").isin(pa.array(changed, TEXT))

    def sort_out(self, parsed: Files, times: list[datetime]) -> tuple[Files, Files]:
        """The events to add, with any old copy whose original has gone, and the new copies."""
        by_id = self.project.config.events.columns.id is not None
        rows = self._to_compare(parsed, times, by_id).map(
            partial(identity.with_rough_key, by_id=by_id)
        )
        together = regroup(rows, lambda each: each["rough_key"].to_numpy())
        marked = self._numbered(together.map(partial(identity.mark_copies, by_id=by_id)))
        paths = write(marked.map(_in_table_order), self.scratch, ("copy", "load"))

        def flagged(table: Table, flag: bool) -> Files:
            root = self.scratch / f"copy={flag}"
            return Files(table, root, [path for path in paths if root in path.parents])

        return flagged(EVENTS, False), flagged(COPIES, True)

    def rejects(self, parsed: Files, count: int) -> Files:
        root, paths = self.scratch / REJECTS.name, []
        if count:
            columns = [name for name in REJECTS.columns if name != "load"]
            rows = parsed.batches(self.project.spark, columns, pc.field("fate") == "rejected")
            paths = write(self._numbered(rows), root, REJECTS.partition)
        return Files(REJECTS, root, paths)

    def count_by_file(self, files: Files) -> Counter[str]:
        if not files.paths:
            return Counter()
        names = files.batches(self.project.spark, ["source_file"])
        return sum(names.map(_count_by_file).collect(), Counter())

    def commit(self, new: Files) -> None:
        """Add the rows, and write the older loads of the changed files again without those."""
        spark, store, table = self.project.spark, self.project.store, new.table
        stored, paths = store.files(table), new.paths
        outdated: list[int] = []
        if self.changed and stored.paths:
            loads = stored.batches(spark, ["load"], self.is_outdated)
            outdated = sorted(
                set(loads.flatMap(lambda rows: rows["load"].unique().to_pylist()).collect())
            )
        if outdated:
            stays = pc.field("load").isin(outdated) & ~self.is_outdated
            paths = paths + write(
                stored.batches(spark, table.columns, stays), new.root, table.partition
            )
        if paths or outdated or store.version(table) < 0:
            store.commit(Files(table, new.root, paths), [self.number, *outdated])

    def _to_compare(self, parsed: Files, times: list[datetime], by_id: bool) -> Batches:
        spark, store = self.project.spark, self.project.store
        accepted = parsed.batches(spark, PARSED_COLUMNS, pc.field("fate") == "accepted")
        rows = accepted.map(
            partial(with_constants, occurrence=pa.scalar(1, INT), origin=identity.FRESH)
        )
        waiting, held, wanted = store.files(COPIES), store.files(EVENTS), ~self.is_outdated
        if self.changed and waiting.paths:
            copies = waiting.batches(spark, COMPARED.names, wanted)
            rows += copies.map(partial(with_constants, origin=identity.WAITING))
        elif not times:
            return rows
        elif not by_id:
            # A copy has its original's time, so Parquet's statistics skip the rest of the log.
            time = pc.field("event_time")
            wanted &= (time >= min(times)) & (time <= max(times))
        if held.may_hold(wanted):
            rows += held.batches(spark, identity.identity_columns(by_id), wanted).map(_as_held)
        return rows

    def _numbered(self, rows: Batches) -> Batches:
        return rows.map(partial(with_constants, load=pa.scalar(self.number, INT)))


def _as_held(rows: pa.Table) -> pa.Table:
    """Only their identity has been read."""
    absent = {
        each.name: pa.scalar(None, each.type)
        for each in COMPARED
        if each.name not in rows.column_names
    }
    return with_constants(
        with_constants(rows, **absent).select(COMPARED.names), origin=identity.HELD
    )


def _in_table_order(rows: pa.Table) -> pa.Table:
    return rows.select([*EVENTS.columns, "copy"])


def _count_by_file(rows: pa.Table) -> Counter[str]:
    counts = rows["source_file"].value_counts().to_pylist()
    return Counter({each["values"]: each["counts"] for each in counts})
