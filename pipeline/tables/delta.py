"""All Delta I/O. Files are staged, checked, and then made visible by one Delta commit."""

import json
import logging
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction

from pipeline.errors import DamageError, InputError, NightrecError
from pipeline.runtime.locks import Locks
from pipeline.runtime.places import (
    Listed,
    Place,
    below,
    copy_file,
    creatable,
    for_delta,
    listing,
    located,
    store_error,
)
from pipeline.runtime.storage import Storage
from pipeline.tables.damage import damaged_log_file
from pipeline.tables.declarations import BY_ITSELF, FROM_BACKUP, Table
from pipeline.tables.files import Files, Rows, checked_row_count, partition_of, write_files

log = logging.getLogger(__name__)

FORMAT_PROPERTY = "nightrec.format"
NOTE_KEY = "nightrec.note"
COMMIT_ATTEMPTS = 3

# Values of the table's first partition column; None stands for the whole table.
Partitions = Collection[Any] | None


class _Handle(NamedTuple):
    """An open table, which serves for as long as its log is listed the same."""

    log: dict[str, Listed]
    delta: DeltaTable
    notes: list[dict[str, Any]]  # the last, once it has been read


class Tables:
    """A project's Delta tables."""

    def __init__(self, storage: Storage, locks: Locks, replaced_days: int) -> None:
        self.storage, self.locks, self.replaced_days = storage, locks, replaced_days
        self._handles: dict[tuple[str, int | None], _Handle] = {}
        self._unchanged: dict[str, list[Place]] = {}
        self.borrowed: dict[str, Storage] = {}  # by table: another home, which is only read

    def storage_of(self, table: Table) -> Storage:
        return self.borrowed.get(table.name, self.storage)

    def path(self, table: Table) -> Place:
        return self.storage_of(table).path(f"tables/{table.name}")

    def version(self, table: Table) -> int:
        """The newest Delta version, or -1 before the first write."""
        delta = self._open(table)
        return delta.version() if delta else -1

    def note(self, table: Table) -> dict[str, Any]:
        """What the last commit by nightrec recorded beside its files."""
        delta = self._open(table)
        if delta is None:
            return {}
        if not (notes := self._handles[table.name, None].notes):
            # The last commit may be someone else's, such as a vacuum.
            commits = (commit for limit in (1, None) for commit in delta.history(limit))
            notes.append(next((json.loads(c[NOTE_KEY]) for c in commits if NOTE_KEY in c), {}))
        return deepcopy(notes[0])

    def notes(self, table: Table) -> list[dict[str, Any]]:
        """What every commit by nightrec recorded, oldest first."""
        delta = self._open(table)
        commits = sorted(delta.history() if delta else [], key=lambda commit: commit["version"])
        return [json.loads(commit[NOTE_KEY]) for commit in commits if NOTE_KEY in commit]

    def files(self, table: Table, version: int | None = None) -> Files:
        return self._files_of(table, self._open(table, version))

    def _files_of(self, table: Table, delta: DeltaTable | None) -> Files:
        root = self.path(table)
        added = pa.table(delta.get_add_actions()).select(["path", "size_bytes"]) if delta else None
        sizes: dict[Place, int] = (
            {root / each["path"]: each["size_bytes"] for each in added.to_pylist()} if added else {}
        )
        return Files(table, root, sorted(sizes, key=_by_parts), sizes)

    def is_intact(self, table: Table, version: int | None = None, day: date | None = None) -> bool:
        """Whether a version's files are there at their committed sizes.

        Steps read a night's partition as it is now, so with `day` that is what counts.
        """
        if day is not None and table.partition[:1] == ("date",):
            files = self.files(table).only(date=day)
            return bool(files.paths) and not files.damaged()
        if version is not None and version >= 0:
            commit = self.path(table) / f"_delta_log/{version:020}.json"
            if not commit.exists():  # `clean_log` has removed it
                return False
        return not self.files(table, version).damaged()

    def drop_if_unreadable(self, table: Table) -> None:
        """Delete a table whose log is damaged. Only for one that is rebuilt from other tables."""
        with self.locks.hold(f"table-{table.name}"):
            try:
                self._open(table)
            except DamageError as error:
                log.warning("%s is damaged, so the table is rebuilt", error.args[0])
                self.storage.delete(f"tables/{table.name}")

    @contextmanager
    def staged(self, table: Table, rows: Rows) -> Iterator[Files]:
        """Write files that no reader sees, and remove them again unless they are committed."""
        with self.storage.scratch() as scratch:
            root = self.storage.shared(scratch) / table.name
            yield Files(table, root, write_files(table, rows, root))

    @contextmanager
    def unchanged(self, table: Table) -> Iterator[None]:
        """In this block, commit to the table only if no one else has since the block began."""
        is_outermost = table.name not in self._unchanged
        self._unchanged.setdefault(table.name, self.files(table).paths)
        try:
            yield
        finally:
            if is_outermost:
                del self._unchanged[table.name]

    def commit(
        self,
        staged: Files,
        partitions: Partitions = None,
        note: dict[str, Any] | None = None,
        mode: str = "overwrite",
    ) -> int:
        """Replace the partitions with the staged files, also with none. Returns the version."""
        table = staged.table
        filters = None
        if partitions is not None:
            filters = [(table.partition[0], "in", [str(value) for value in partitions])]
            if strays := set(staged.by_partition()) - set(filters[0][2]):
                raise ValueError(f"{table.name}: rows outside the replaced partitions: {strays}")
        counts = [checked_row_count(table, path) for path in staged.paths]
        properties = CommitProperties({NOTE_KEY: json.dumps(note or {})}, max_commit_retries=0)
        # delta-rs lets two writers of one new partition both succeed, so writers take turns.
        with self.locks.hold(f"table-{table.name}"):
            self._prepare(table)
            actions: list[Any] = [
                self._adopt(staged, path, count)
                for path, count in zip(staged.paths, counts, strict=True)
                if count
            ]
            for attempt in range(1, COMMIT_ATTEMPTS + 1):
                # The commit is a conditional write of the version after this one. So once the
                # locks prove to be held still, no later holder's commit can come before it.
                delta = self._opened(table)
                self.locks.require_held()
                if self._unchanged.get(table.name) not in (
                    None,
                    self._files_of(table, delta).paths,
                ):
                    raise NightrecError(f"Another run has changed {table.name}.\nRun this again.")
                try:
                    delta.create_write_transaction(
                        actions,
                        mode,
                        table.schema,
                        list(table.partition),
                        filters,
                        commit_properties=properties,
                    )
                    break
                except CommitFailedError:  # a writer from outside nightrec, such as a vacuum
                    if actions and self.path(table) / actions[0].path in self.files(table).paths:
                        break  # the store's answer was lost, and the retry met our own commit
                    if attempt == COMMIT_ATTEMPTS:
                        raise
            delta = self._opened(table)
            if table.name in self._unchanged:
                self._unchanged[table.name] = self._files_of(table, delta).paths
            return delta.version()

    def write(
        self,
        table: Table,
        rows: Rows,
        partitions: Partitions = None,
        note: dict[str, Any] | None = None,
    ) -> int:
        with self.staged(table, rows) as staged:
            return self.commit(staged, partitions, note)

    def write_date(self, table: Table, rows: pa.Table, day: date) -> int:
        """Replace one night's partition with rows that lack the column `date`."""
        dated = rows.append_column("date", pa.repeat(day, len(rows)))
        return self.write(table, dated.select(list(table.columns)), [day])

    def append(self, table: Table, rows: Rows) -> int:
        with self.staged(table, rows) as staged:
            return self.commit(staged, mode="append")

    def vacuum(self, table: Table, days: int, dry_run: bool = False) -> int:
        """Delete the files that no version of the last `days` holds. Counts them."""
        with self.locks.hold(f"table-{table.name}"):
            delta = self._open(table)
            if delta is None:
                return 0
            self.locks.require_held()
            count, root = len(delta.vacuum(24 * days, dry_run, False, full=True)), self.path(table)
            for folder in sorted(root.rglob("*=*"), reverse=True) if isinstance(root, Path) else ():
                if not dry_run and folder.is_dir() and not any(folder.iterdir()):
                    folder.rmdir()
            return count

    def upgrade(self, table: Table) -> None:
        """Give a table that exists today's columns and format. No row is written."""
        with self.locks.hold(f"table-{table.name}"):
            if self._open(table):
                self._prepare(table)

    def compact(self, table: Table) -> None:
        """Merge the small files of a table that is appended to."""
        with self.locks.hold(f"table-{table.name}"):
            if delta := self._open(table):
                self.locks.require_held()
                delta.optimize.compact()

    def clean_log(self, table: Table) -> None:
        """Write a checkpoint, and delete the commits that are older than `replaced_days`."""
        with self.locks.hold(f"table-{table.name}"):
            if self._open(table) is None:
                return
            self._prepare(table)
            note, (last,) = self.note(table), self._opened(table).history(1)
            # A checkpoint holds no note, and only the last commit is sure to stay.
            if note and NOTE_KEY not in last:
                self.commit(Files(table, self.path(table), []), note=note, mode="append")
            self._opened(table).create_checkpoint()
            self._opened(table).cleanup_metadata()

    def _opened(self, table: Table) -> DeltaTable:
        if (delta := self._open(table)) is None:
            raise _damaged_log(table, self.path(table))
        return delta

    def _open(self, table: Table, version: int | None = None) -> DeltaTable | None:
        path, old = self.path(table), self._handles.get((table.name, version))
        folder = path / "_delta_log"
        listed = {} if version == -1 else listing(folder, recursive=False)
        if not (commits := sorted(name for name in listed if name.endswith(".json"))):
            return None
        if old and old.log == listed:
            return old.delta
        self._handles = {
            key: each
            for key, each in self._handles.items()
            if key[0] != table.name or key[1] is None
        }
        self._handles.pop((table.name, version), None)
        # delta-rs would take an empty file for a commit that changed nothing.
        if empty := [name for name in commits if not listed[name].size]:
            raise _damaged_log(table, folder / empty[0])
        try:
            if old and version is None and old.log.items() <= listed.items():
                (delta := old.delta).update_incremental()
            else:
                delta = DeltaTable(**for_delta(path), version=version)
        except (DeltaError, OSError) as error:
            # A damaged table may be dropped, so the failure alone must not count as damage.
            if not store_error(error) and (file := damaged_log_file(folder, listed, version)):
                raise _damaged_log(table, file) from error
            raise
        found = int(delta.metadata().configuration.get(FORMAT_PROPERTY, 1))
        if found > table.format:
            raise InputError(
                f"{path}: table format {found} is newer than this nightrec reads "
                f"({table.format}).\nUpgrade nightrec."
            )
        self._handles[table.name, version] = _Handle(listed, delta, [])
        return delta

    def _prepare(self, table: Table) -> None:
        """Create the table, or give it today's columns, format and retention."""
        assert table.name not in self.borrowed
        if found := re.search(r"%[0-9A-Fa-f]{2}|\\", str(self.path(table))):
            raise InputError(
                f'{self.path(table)}: a Delta table cannot have "{found[0]}" in its path.\n'
                "Set another home."
            )
        marked = {
            FORMAT_PROPERTY: str(table.format),
            # A checkpoint forgets older removals, and a vacuum would then take their files.
            "delta.deletedFileRetentionDuration": f"interval {max(self.replaced_days, 7)} days",
            # The day more lets a night that is under way read the versions that it has recorded.
            "delta.logRetentionDuration": f"interval {self.replaced_days + 1} days",
            "delta.enableExpiredLogCleanup": "false",  # a commit must not do it, only `prune`
        }
        if delta := self._open(table):
            if not marked.items() <= delta.metadata().configuration.items():
                delta.alter.set_table_properties(marked, raise_if_not_exists=False)
            held = {each.name for each in delta.schema().fields}
            if new := [each for each in table.schema if each.name not in held]:
                delta.alter.add_columns(Schema.from_arrow(pa.schema(new)).fields)
        else:
            DeltaTable.create(
                **for_delta(self.path(table)),
                schema=table.schema,
                partition_by=list(table.partition),
                name=table.name,
                description=table.about,
                configuration=marked,
                raise_if_key_not_exists=False,
            )

    def _adopt(self, staged: Files, path: Place, rows: int) -> AddAction:
        relative = below(path, staged.root).with_name(f"{uuid4().hex}.parquet")
        target = creatable(self.path(staged.table) / relative)
        if isinstance(path, Path) and isinstance(target, Path):
            shutil.move(path, target)
        else:
            copy_file(path, target)
        system, where = located(target)
        return AddAction(
            relative.as_posix(),
            system.get_file_info(where).size,
            partition_of(path, staged.root),
            time.time_ns() // 1_000_000,
            True,
            json.dumps({"numRecords": rows}),
        )


def _by_parts(place: Place) -> list[str]:
    return str(place).split("/")


def _damaged_log(table: Table, path: Place) -> DamageError:
    first = "" if table.rebuild in (FROM_BACKUP, BY_ITSELF) else "Move the table's folder away. "
    return DamageError(path, first + table.rebuild)
