"""The rows of `source_files`, and the stamps that tell whether a file must be read again."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pipeline.tables.declarations import ROW_STATUSES, SOURCE_FILES
from pipeline.tables.delta import Tables

Entry = dict[str, Any]
Entries = dict[str, Entry]  # by file

# In place of a stamp: the file has another name now, and the load of that name is under way.
MOVED = "moved"
# After a file's name: the rows that it once had, of times that it no longer covers.
EARLIER = " (earlier exports)"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Stamp(NamedTuple):
    """Three digests, joined in the column `stamp`."""

    state: str = ""  # of the file's size and times, with the settings; it costs one stat
    content: str = ""
    settings: str = ""

    @classmethod
    def of(cls, entry: Entry | None) -> "Stamp":
        return cls(*entry["stamp"].split(":")) if entry and entry["stamp"] else cls()

    def __str__(self) -> str:
        return ":".join(self)

    def has_content_of(self, other: "Stamp") -> bool:
        return self.state == other.state or self.content == other.content

    def gives_rows_of(self, other: "Stamp") -> bool:
        return self.state == other.state or self[1:] == other[1:]


def read_entries(tables: Tables) -> Entries:
    return {row["source_file"]: row for row in tables.files(SOURCE_FILES).rows()}


def blank_entry(name: str) -> Entry:
    counts = dict.fromkeys(("load", "read", *ROW_STATUSES), 0)
    return dict.fromkeys(SOURCE_FILES.columns) | counts | {"source_file": name}


def unread_entry(name: str) -> Entry:
    """For stored rows whose file was not read: its stamp fits no file."""
    return blank_entry(name) | {"stamp": str(Stamp())}


def total(entries: Entries, count: str) -> int:
    return sum(entry[count] for entry in entries.values())


def reject_share(entries: list[Entry]) -> float | None:
    rejected = sum(entry["rejected"] for entry in entries)
    rows = rejected + sum(entry["kept"] + entry["duplicates"] for entry in entries)
    return rejected / rows if rows else None


def instant(micros: int | None) -> datetime | None:
    return None if micros is None else EPOCH + timedelta(microseconds=micros)


def last_time(entry: Entry) -> datetime:
    """The time of a file's last event that was not from the future, else of its first."""
    return entry["last_time"] or entry["first_time"]


def named(names: list[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
