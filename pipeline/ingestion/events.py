"""Load the event files that are new or have changed.

A load adds one `load` partition to each table, and rewrites the older partitions that hold rows of
a changed file. `source_files` marks the files as unread first and as read last, so a load that
dies half-way is done again by the next.
"""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline.errors import InputError
from pipeline.ingestion.changes import Reading, read_changes
from pipeline.ingestion.copies import Comparison
from pipeline.ingestion.earlier_exports import Uncovered, dropped_out
from pipeline.ingestion.entries import EARLIER, MOVED, Entries, Stamp, named, total, unread_entry
from pipeline.ingestion.load import Load, count_by, joined
from pipeline.ingestion.logins import erase_new_visitors
from pipeline.ingestion.meaning import settings_note
from pipeline.ingestion.moves import copied_files, left_behind
from pipeline.ingestion.shrinkage import refuse_lost_files, refuse_lost_orders, refuse_shrinkage
from pipeline.ingestion.stored import Stored
from pipeline.project import Project
from pipeline.tables.declarations import ROW_STATUSES, WITHDRAWN
from pipeline.tables.files import Files

log = logging.getLogger(__name__)

Stamps = dict[str, Stamp]


def ingest_events(
    project: Project, scratch: Path, force: bool, allow_shrink: bool, limit: int | None = None
) -> None:
    """Load all sources at once, so that a refusal of any changes no table.

    With `limit`, load only a sample of up to so many rows of each.
    """
    stored = Stored(project, repair=force)
    note, known = stored.note | settings_note(project.config), stored.known
    found = _read(stored, scratch, limit)
    stamps = _all_stamps([own for own, _ in found])
    readings = [reading for _, reading in found if reading]
    if not (readings or stored.to_forget) and stored.is_whole:
        log.info("ingest: no new or changed event file")
        entries = _stamped(known, stamps)
        if (entries, note) != (stored.entries, stored.note):  # the files have new times
            stored.save(entries, note)
        return
    for reading in (each for each in readings if each.source.orders and not allow_shrink):
        refuse_lost_orders(known, reading.entries, stamps)
    gone = [name for name in known if name not in stamps]
    load, moved = _plan(stored, found, gone, scratch, allow_shrink)
    entries = _commit(load, readings, moved, note, allow_shrink)
    stored.save(_stamped(entries, stamps), note)
    left = [name for name in gone if name in entries]
    if left and stored.note.get("settings") not in (None, note["settings"]):
        log.warning(
            "ingest: the new settings do not reach the rows of files that have left the source: "
            "%s. Put them back, or run `nightrec forget` on them.",
            named(left),
        )


def _read(stored: Stored, scratch: Path, limit: int | None) -> list[tuple[Stamps, Reading | None]]:
    """If a login shows that a visitor is an erased user, all sources are read again."""
    project = stored.project
    found = [read_changes(stored, each, scratch, limit) for each in project.config.events]
    erased = [erase_new_visitors(project, each.source, each.parsed) for _, each in found if each]
    return _read(stored, scratch, limit) if any(erased) else found


def _all_stamps(by_source: list[Stamps]) -> Stamps:
    counts = Counter(name for stamps in by_source for name in stamps)
    if shared := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{named(shared)}: found by two sources under events.\n"
            "Narrow their paths, or give both the very same path and each its own where."
        )
    return {name: stamp for stamps in by_source for name, stamp in stamps.items()}


def _stamped(entries: Entries, stamps: Stamps) -> Entries:
    return entries | {name: entries[name] | {"stamp": str(each)} for name, each in stamps.items()}


def _plan(
    stored: Stored,
    found: list[tuple[Stamps, Reading | None]],
    gone: list[str],
    scratch: Path,
    allow_shrink: bool,
) -> tuple[Load, list[str]]:
    """Settle which stored rows the load replaces. Returns the files that have moved too."""
    moved, passing = [name for name in gone if name in stored.moved], list[str]()
    parts, read = list[tuple[DataFrame, list[str]]](), Entries()
    for stamps, reading in found:
        if reading is None:
            continue
        own = stored.seen_by(reading.source).keys() - {*moved, *passing}
        missing = [name for name in gone if name in own and not name.endswith(EARLIER)]
        moved += copied_files(stored, missing, stamps)
        behind = left_behind(stored, [name for name in missing if name not in moved], reading)
        passing += behind[1] if behind else []
        parts += filter(None, (behind, dropped_out(stored, reading, allow_shrink)))
        read |= reading.entries
    replaced = [*moved, *passing, *(name for name in read if name in stored.entries)]
    uncovered = Uncovered.of(stored, parts, read, scratch) if parts else None
    return Load(stored, [*replaced, *stored.to_forget], scratch, uncovered), moved


def _commit(
    load: Load, readings: list[Reading], moved: list[str], note: dict[str, Any], allow_shrink: bool
) -> Entries:
    """Commit the parsed rows, unless too much would be lost. Returns the entries, as yet unread."""
    stored, outdated = load.stored, set(load.changed)
    others = {name: dict(entry) for name, entry in stored.entries.items() if name not in outdated}
    kept, copies = _compared(load, readings)
    if not allow_shrink:
        refuse_lost_files(stored, list(others))
        replaced = [name for name in load.changed if name not in stored.to_forget]
        refuse_shrinkage(stored, replaced, joined(kept), load.uncovered)
    read = {n: e | {"load": load.number} for each in readings for n, e in each.entries.items()}
    is_event = ~pc.field("event_type").isin([WITHDRAWN])
    duplicates = count_by(load.project.spark, "source_file", joined(copies), is_event)
    for name, count in duplicates.items():
        if entry := read.get(name) or others.get(name):
            count = min(count, entry["kept"])  # a copy that had taken over is counted already
            entry |= {"duplicates": entry["duplicates"] + count, "kept": entry["kept"] - count}
    leaving = {name: stored.entries[name] | {"stamp": MOVED} for name in moved}
    leaving |= {name: stored.entries[name] for name in stored.to_forget}
    earlier = {
        name: unread_entry(name) for name in (load.uncovered.names if load.uncovered else ())
    }
    # The note keeps the old settings, so that a load which dies is done again in the same way.
    stored.save(earlier | stored.entries | read | leaving, note | stored.note, is_done=False)
    load.commit(readings, kept, copies)
    _report(read, moved)
    others = {name: entry for name, entry in others.items() if name not in earlier}
    return others | read | _recounted(load, list(earlier))


def _compared(load: Load, readings: list[Reading]) -> tuple[list[Files], list[Files]]:
    """Each source's new events, and each one's new copies."""
    config, stored = load.project.config, load.stored
    by_name = {each.source.name: (each.parsed, each.entries) for each in readings}
    losing = {config.source_called(stored.entries[name]["source"]).name for name in load.changed}
    touched = [each for each in config.events if each.name in by_name or each.name in losing]
    found = [
        Comparison(load, source).events_and_copies(*by_name.get(source.name, (None, {})))
        for source in touched or config.events
    ]
    return [kept for kept, _ in found], [copies for _, copies in found]


def _recounted(load: Load, names: list[str]) -> Entries:
    """The entries of those earlier exports and gone files that hold rows after the load."""
    entries = Stored(load.project).count_rows(names) if names else {}
    for name, entry in entries.items():
        message = "ingest: %s events that the source no longer has stay, as %s"
        log.info(message, f"{entry['kept']:,}", name)
    return {name: entry | {"load": load.number} for name, entry in entries.items()}


def _report(read: Entries, moved: list[str]) -> None:
    if moved:
        log.info("ingest: found under a new name: %s", named(moved))
    for source in dict.fromkeys(entry["source"] for entry in read.values()):
        own = {name: entry for name, entry in read.items() if entry["source"] == source}
        statuses = " + ".join(f"{total(own, status):,} {status}" for status in ROW_STATUSES)
        log.info("ingest: %s: %s rows read = %s", source, f"{total(own, 'read'):,}", statuses)
        if total(own, "read") and not total(own, "kept") + total(own, "duplicates"):
            log.warning("ingest: no row of %s is an event. Check its columns and where.", source)
    if early := [name for name, entry in read.items() if entry["future"]]:
        message = (
            "ingest: %s events are from the future, in %s. No night uses them before their date."
        )
        log.warning(message, f"{total(read, 'future'):,}", named(early))
