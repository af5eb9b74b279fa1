"""One load's rows, set against what the tables hold."""

from contextlib import ExitStack
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.project import Project
from pipeline.step1_ingest.identity import VALUES, mark_copies, rough_key, shared_keys
from pipeline.tables.declarations import COPIES, EVENTS, Table

BROADCAST_KEYS = 2_000_000


def cached(stack: ExitStack, frame: DataFrame) -> DataFrame:
    stack.callback(frame.unpersist)
    return frame.cache()


class Load:
    def __init__(self, project: Project, number: int, changed: list[str]) -> None:
        self.project, self.number, self.changed = project, number, changed
        self.is_outdated = F.col("source_file").isin(changed)

    def _stored(self, table: Table) -> DataFrame:
        return self.project.store.files(table).frame(self.project.spark)

    def sort_out(
        self, stack: ExitStack, accepted: DataFrame, times: list[datetime]
    ) -> tuple[DataFrame, DataFrame | None]:
        """The events to add, with any old copy whose original has gone, and the new copies."""
        by_id = self.project.config.events.columns.id is not None
        arrivals = accepted.select(
            *VALUES,
            "source_file",
            "event_id",
            F.lit(1).alias("occurrence"),
            F.lit(True).alias("fresh"),
        )
        held = self._stored(EVENTS).where(~self.is_outdated)
        if self.changed:
            waiting = self._stored(COPIES).where(~self.is_outdated).drop("load")
            arrivals = arrivals.unionByName(waiting.withColumn("fresh", F.lit(False)))
        elif times and not by_id:
            # A copy has its original's time, so Parquet's statistics skip the rest of the log.
            held = held.where(F.col("event_time").between(min(times), max(times)))
        shared = cached(stack, shared_keys(arrivals, held, by_id))
        if not (count := shared.count()):
            return arrivals, None
        shared = F.broadcast(shared) if count <= BROADCAST_KEYS else shared
        is_shared = rough_key(by_id) == shared["rough_key"]
        doubtful = (rows.join(shared, is_shared, "semi") for rows in (arrivals, held))
        marked = cached(stack, mark_copies(next(doubtful), next(doubtful), by_id))
        unique = arrivals.join(shared, is_shared, "anti")
        return unique.unionByName(marked.where("NOT copy").drop("copy")), marked.where(
            "copy AND fresh"
        )

    def replace(self, table: Table, rows: DataFrame, count: int) -> None:
        store = self.project.store
        if not count and not self.changed:
            if store.version(table) < 0:
                store.write(table, table.schema.empty_table())
            return
        rows = rows.withColumn("load", F.lit(self.number)).select(*table.columns)
        outdated: list[int] = []
        if self.changed:
            stored = self._stored(table)
            loads = stored.where(self.is_outdated).select("load").distinct()
            outdated = [row["load"] for row in loads.collect()]
            rows = rows.unionByName(stored.where(F.col("load").isin(outdated) & ~self.is_outdated))
        store.write(table, rows, [self.number, *outdated])
