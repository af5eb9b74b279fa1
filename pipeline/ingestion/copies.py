"""Compare one source's new rows with its stored ones, and part them into events and copies."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import functions as F

from pipeline.config.sources import Events
from pipeline.ingestion import identity
from pipeline.ingestion.entries import EARLIER, Entries
from pipeline.ingestion.identity import IN_COPIES, IN_EVENTS, JUST_READ
from pipeline.ingestion.load import Load, count_by
from pipeline.ingestion.overlap import doubtful_files, separate_files
from pipeline.ingestion.parsed import accepted
from pipeline.sources.parsing import empty_columns
from pipeline.tables.batches import Batches, merge_neighbours, regroup, with_constants, write
from pipeline.tables.declarations import COPIES, EVENT_VALUES, EVENTS, INT, TEXT, WITHDRAWN, Table
from pipeline.tables.files import Files

COMPARED = pa.schema(each for each in EVENTS.schema if each.name != "load")


class Part(NamedTuple):
    """The rows of one origin that take part in deduplication."""

    origin: pa.Scalar
    files: Files
    columns: Iterable[str]
    where: pc.Expression


class Comparison:
    def __init__(self, load: Load, source: Events) -> None:
        self.load, self.source, self.stored = load, source, load.stored
        self.config, self.spark = load.project.config, load.project.spark
        self.by_id = source.columns.id is not None
        # As `Config.source_called` has it.
        others = [each.name for each in self.config.events if each is not source]
        self.is_own = pc.field("source") == source.name
        if source is self.config.events[0]:
            self.is_own = ~pc.field("source").isin(pa.array(others, TEXT))

    def events_and_copies(self, parsed: Files | None, read: Entries) -> tuple[Files, Files]:
        """Return the events to add, old copies that take over among them, and the new copies."""
        load, spark = self.load, self.spark
        times = [e[end] for e in read.values() for end in ("first_time", "latest") if e["kept"]]
        parts, entries = self._to_compare(parsed, times), self.stored.entries | read
        # A file's earlier exports hold only what it does not repeat.
        earlier = {*entries, *(load.uncovered.names if load.uncovered else ())}
        separate = frozenset(frozenset((n, n + EARLIER)) for n in read if n + EARLIER in earlier)
        kept, copies = self._marked(parts, separate)
        repeating = [] if self.by_id else list(count_by(spark, "source_file", copies))
        if parsed and (doubtful := doubtful_files(self.config, entries, repeating)):
            file, time = F.col("source_file"), F.col("event_time")
            events = self.stored.files(EVENTS).frame(spark).where(~file.isin(load.changed))
            events = events.where(time.between(min(times), max(times))).union(kept.frame(spark))
            new = accepted(parsed, spark).where(file.isin(doubtful))
            if more := separate_files(self.config, entries, new, events) - separate:
                return self._marked(parts, separate | more)
        return kept, copies

    def _marked(self, parts: list[Part], separate: identity.Pairs) -> tuple[Files, Files]:
        scratch = self.load.scratch
        paths = write(self._new_rows(parts, separate), scratch, ("copy", "load")) if parts else []

        def flagged(table: Table, flag: bool) -> Files:
            root = scratch / f"copy={flag}"
            return Files(table, root, [path for path in paths if str(path).startswith(f"{root}/")])

        return flagged(EVENTS, False), flagged(COPIES, True)

    def _new_rows(self, parts: list[Part], separate: identity.Pairs) -> Batches:
        keyed = [self._keyed(part) for part in parts]
        # Spark's union of even one part would pass all its rows through the JVM.
        together = self._by_key(reduce(RDD.union, keyed), parts)
        mark = partial(identity.mark_copies, by_id=self.by_id, separate=separate)
        marked = together.map(_completed).map(mark)
        # The number of files follows what is new, not what it was compared with.
        count = sum(
            rows.getNumPartitions()
            for part, rows in zip(parts, keyed, strict=True)
            if part.origin != IN_EVENTS
        )
        new = self.load.numbered(merge_neighbours(marked, max(count, 1)))
        return new.map(lambda rows: rows.select([*EVENTS.columns, "copy"]))

    def _to_compare(self, parsed: Files | None, times: list[datetime]) -> list[Part]:
        copies, events = map(self.stored.files, (COPIES, EVENTS))
        is_compared = (pc.field("status") == "accepted") | (pc.field("event_type") == WITHDRAWN)
        unread = {"occurrence", "source", *empty_columns(self.source)} - set(EVENT_VALUES)
        filled = [name for name in COMPARED.names if name not in unread]
        parts = [Part(JUST_READ, parsed, filled, is_compared)] if parsed else []
        wanted, time, changed = self.is_own, pc.field("event_time"), self.load.changed
        columns = identity.identity_columns(self.by_id)
        # A copy has its original's time, or under an id one near it. So Parquet's statistics skip
        # the rest of the log.
        margin = self.stored.look_back(self.source) if self.by_id else timedelta()
        if self.source.columns.version is not None:  # a row of any age may change
            parts += self._stored_parts(IN_COPIES, copies, COMPARED.names, wanted)
            columns = tuple(COMPARED.names)
        elif (changed or self.stored.missing or not parsed) and copies.paths:
            old = [self.stored.entries[name] for name in changed]
            starts = [*times, *(entry["first_time"] for entry in old if entry["first_time"])]
            is_known = self.stored.is_whole and all(entry["stamp"] for entry in old)
            if starts and is_known and not self.by_id:
                wanted &= time >= min(starts)
            parts += self._stored_parts(IN_COPIES, copies, COMPARED.names, wanted)
        elif not times:
            return parts
        elif margin is not None:
            wanted &= (time >= min(times) - margin) & (time <= max(times) + margin)
        return parts + self._stored_parts(IN_EVENTS, events, columns, wanted) if parts else []

    def _stored_parts(
        self, origin: pa.Scalar, files: Files, columns: Iterable[str], wanted: pc.Expression
    ) -> list[Part]:
        """The wanted rows of a table that outlast this load."""
        parts = [Part(origin, files, columns, wanted & ~self.load.is_outdated)]
        if uncovered := self.load.uncovered:
            is_from_it = pc.field("table") == files.table.name
            parts.append(Part(origin, uncovered.rows, columns, wanted & is_from_it))
        return [part for part in parts if part.files.may_hold(part.where)]

    def _keyed(self, part: Part) -> Batches:
        rows = part.files.batches(self.spark, part.columns, part.where)
        own = {"occurrence": pa.scalar(1, INT), "source": pa.scalar(self.source.name, TEXT)}
        unread = {name: value for name, value in own.items() if name not in part.columns}
        rows = rows.map(partial(with_constants, origin=part.origin, **unread))
        return rows.map(partial(identity.with_blocking_key, by_id=self.by_id))

    def _by_key(self, rows: Batches, parts: list[Part]) -> Batches:
        """Group rows by key. Without ids a batch is a range of time, which later loads can skip."""
        count = rows.getNumPartitions()
        if self.by_id or count == 1:
            return regroup(rows, _keys)
        times = (part.files.batches(self.spark, ["event_time"], part.where) for part in parts)
        drawn = reduce(RDD.union, (each.map(identity.sample_keys) for each in times)).collect()
        sample = np.sort(np.concatenate(drawn))
        bounds = sample[np.arange(1, count) * len(sample) // count] if len(sample) else sample
        return regroup(rows, lambda each: np.searchsorted(bounds, _keys(each)))


def _completed(rows: pa.Table) -> pa.Table:
    """Add the columns that were not read. Even empty ones would slow the shuffle."""
    absent = (each for each in COMPARED if each.name not in rows.column_names)
    return with_constants(rows, **{each.name: pa.scalar(None, each.type) for each in absent})


def _keys(rows: pa.Table) -> np.ndarray:
    return rows["blocking_key"].to_numpy()


def take_out(load: Load) -> None:
    """Take out the changed files' rows, with no new ones. Their copies take over."""
    found = [
        Comparison(load, each).events_and_copies(None, {}) for each in load.project.config.events
    ]
    load.commit([], *zip(*found, strict=True))
