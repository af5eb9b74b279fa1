"""What earlier loads have stored, and what is left of it after damage."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow as pa

from pipeline.config.sources import Events
from pipeline.errors import DamageError
from pipeline.ingestion.entries import MOVED, Entries, blank_entry, instant, total, unread_entry
from pipeline.ingestion.forgotten import forgotten_files
from pipeline.project import Project
from pipeline.tables.declarations import COPIES, EVENTS, LOGINS, REJECTS, SOURCE_FILES, Table
from pipeline.tables.files import Files

# In the order of their commits, and with the count in `source_files` that each one holds.
LOADED = (REJECTS, "rejected"), (COPIES, "duplicates"), (EVENTS, "kept")
LOOK_BACK_DAYS = 3
SMALL_LOG = 250_000  # events; to look at all of them costs next to nothing


class Stored:
    """The tables as a load finds them. Damage raises, unless it is to be repaired."""

    def __init__(self, project: Project, repair: bool = False) -> None:
        self.project, self.repair, self.is_whole = project, repair, True
        self._intact = {each.name: self._read(each) for each in (LOGINS, REJECTS, COPIES, EVENTS)}
        listed = self._read(SOURCE_FILES)
        self.entries: Entries = {row["source_file"]: row for row in listed.rows()}
        self.note: dict[str, Any] = project.tables.note(SOURCE_FILES) if listed.paths else {}
        self.missing: Counter[str] = Counter()  # events that each file has lost
        if not self.is_whole or self._is_behind():
            self.is_whole = False
            self._take_stock()
        self.forgotten = forgotten_files(project)
        marked = {(each["source_file"], each["load"]) for each in self.forgotten}
        # Files whose rows are still stored, as `forget` has only begun or was killed.
        self.to_forget = [name for name, e in self.entries.items() if (name, e["load"]) in marked]
        self.known = {name: e for name, e in self.entries.items() if name not in self.to_forget}
        self.moved = [name for name, entry in self.entries.items() if entry["stamp"] == MOVED]

    def seen_by(self, source: Events) -> Entries:
        """The stored and forgotten files that are no other source's. A name may have changed."""
        others = {each.name for each in self.project.config.events} - {source.name}
        seen = {each["source_file"]: each for each in self.forgotten} | self.known
        return {name: each for name, each in seen.items() if each.get("source") not in others}

    def look_back(self, source: Events) -> timedelta | None:
        """How late a row, or a copy under the same id, may come. None: it may come at any time."""
        days = source.look_back_days
        is_small = days is None and total(self.entries, "kept") <= SMALL_LOG
        if days == "all" or is_small or self.repair or not self.is_whole:
            return None
        return timedelta(LOOK_BACK_DAYS if days is None else days)

    def files(self, table: Table) -> Files:
        return self._intact[table.name]

    def next_load(self) -> int:
        loads = [int(load) for files in self._intact.values() for load in files.by_partition()]
        loads += [entry["load"] for entry in (*self.entries.values(), *self.forgotten)]
        return max(loads, default=0) + 1

    def save(self, entries: Entries, note: dict[str, Any], is_done: bool = True) -> None:
        """Write `source_files`. After a load, its note holds the versions that it describes."""
        tables, rows = self.project.tables, list(entries.values())
        versions = {
            name: tables.version(each.table) for name, each in self._intact.items() if is_done
        }
        if not self.is_whole:
            tables.drop_if_unreadable(SOURCE_FILES)
        note = note | {"versions": versions}
        tables.write(SOURCE_FILES, pa.Table.from_pylist(rows, SOURCE_FILES.schema), note=note)

    def _read(self, table: Table) -> Files:
        files = Files(table, self.project.tables.path(table), [])
        try:
            files = self.project.tables.files(table)
            files.require_intact()
        except DamageError:
            if not self.repair:
                raise
            self.is_whole = False
        if self.is_whole:
            return files
        return replace(files, paths=sorted(set(files.paths) - set(files.damaged()), key=str))

    def _is_behind(self) -> bool:
        """Whether a table, or the end of its log, has gone."""
        if not self.entries:
            return any(files.paths for files in self._intact.values())
        versions, tables = self.note.get("versions", {}), self.project.tables
        least = {table.name: 0 for table, _ in LOADED} | versions
        return any(tables.version(self._intact[name].table) < least[name] for name in least)

    def count_rows(self, names: list[str] | None = None) -> Entries:
        """Entries that describe the rows stored for these files, or for all."""
        from pyspark.sql import functions as F

        found: Entries = {}
        spark = self.project.spark  # a column cannot be made before it has started
        is_wanted = F.lit(True) if names is None else F.col("source_file").isin(names)
        for table, count in LOADED:
            times = F.lit(None).cast("long") if table is REJECTS else F.unix_micros("event_time")
            figures = F.count("*"), F.max("load"), F.min(times), F.max(times), F.max("source")
            held = self.files(table).frame(spark)
            by_file = held.where(is_wanted).groupBy("source_file")
            for name, rows, load, first, last, source in by_file.agg(*figures).collect():
                entry = found.setdefault(name, unread_entry(name))
                entry |= {count: rows, "read": entry["read"] + rows, "load": load}
                entry |= {
                    "first_time": instant(first),
                    "last_time": instant(last),
                    "source": source,
                }
        return found

    def _take_stock(self) -> None:
        """Count each file's stored rows: some may be missing, and so may the file's entry."""
        found = self.count_rows()
        for name, entry in self.entries.items():
            left = found.get(name, blank_entry(name))["kept"]
            if entry["stamp"] not in (None, MOVED) and left < entry["kept"]:
                self.missing[name], entry["kept"] = entry["kept"] - left, left
        self.entries = found | self.entries
