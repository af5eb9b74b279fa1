"""A file of a source, and the digests that tell whether it has changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from xxhash import xxh3_128

from pipeline.runs.fingerprints import fingerprint
from pipeline.runtime.places import CHUNK_BYTES, Listed, Place, listing

# Raise this when a change makes the same file give other rows, so that files are read again.
READER_VERSION = 4
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class SourceFile:
    place: Place
    name: str  # relative to the config, as tables and messages show it
    saved_as: tuple[str, ...] = ()  # what was undone to make `path`, such as gzip or cp1252
    member: str = ""  # its name in a zip archive
    sheet: str = ""
    # What a Delta table's log says of its file:
    table: str = ""
    logged_values: Mapping[str, Any] = field(default_factory=dict)  # of columns that it may lack
    column_names: Mapping[str, str] = field(default_factory=dict)
    kept_rows: pa.BooleanArray | None = None
    listed: Listed | None = None  # in an object store, what its listing gave

    @property
    def path(self) -> Path:
        """Where the readers open it, once it has been fetched."""
        assert isinstance(self.place, Path)
        return self.place

    @property
    def state(self) -> tuple[int, ...]:
        """Its size and times. The last is when it came."""
        if isinstance(self.place, Path):
            stat = self.place.stat()
            return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        size, changed = self.listed or listing(self.place.parent, False)[self.place.name]
        return size or 0, changed or 0

    @property
    def folder_values(self) -> list[tuple[str, str | None]]:
        """Partitions: Delta's, or each folder above the file that is called name=value."""
        if self.table:
            return [(k, None if v is None else str(v)) for k, v in self.logged_values.items()]
        pairs = (unquote(part).partition("=") for part in Path(self.name, self.member).parts[:-1])
        return [
            (name, None if value == HIVE_NULL else value) for name, sign, value in pairs if sign
        ]

    def stamp(self, *settings: Any) -> str:
        """A digest of the file's size and times, and of the settings that it is read with."""
        return fingerprint(READER_VERSION, *self.state, settings, self.table and self.content())

    def content(self) -> str:
        """A digest of the bytes, and of the folders that add columns to them."""
        if self.table:  # Delta never changes a file; it only marks rows as deleted
            return fingerprint(self.place.name, self.kept_rows and self.kept_rows.false_count)
        digest = xxh3_128()
        with self.place.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
        return fingerprint(digest.hexdigest(), self.folder_values)
