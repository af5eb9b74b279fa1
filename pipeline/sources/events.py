"""Load the event files that are new or have changed.

A load adds one `load` partition to each table, and rewrites the older partitions that hold rows of
a changed file. `source_files` marks the files as unread first and as read last, so a load that
dies half-way is done again by the next.
"""

import logging
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

from pipeline.project import Project
from pipeline.sources.changes import scan_source
from pipeline.sources.entries import (
    MOVED,
    Entries,
    Stamp,
    named,
    total,
)
from pipeline.sources.forgotten import without_forgotten
from pipeline.sources.load import Load
from pipeline.sources.meaning import settings_note
from pipeline.sources.moves import find_moves
from pipeline.sources.parsed import parse_files
from pipeline.sources.reading import blaming_settings
from pipeline.sources.shrinkage import refuse_lost_files, refuse_lost_orders, refuse_shrinkage
from pipeline.sources.stored import Stored
from pipeline.tables.declarations import EVENT_VALUES, EVENTS, ROW_STATUSES
from pipeline.tables.files import Files

log = logging.getLogger(__name__)


def ingest_events(
    project: Project, scratch: Path, force: bool, allow_shrink: bool, limit: int | None = None
) -> None:
    """With `limit`, load only a sample of up to so many rows."""
    stored = Stored(project, repair=force)
    known = {name: e for name, e in stored.entries.items() if name not in stored.to_forget}
    seen = {each["source_file"]: each for each in stored.forgotten} | known
    with blaming_settings(project.config.events, "events"):
        stamps, text_of = scan_source(stored, seen, scratch, limit)
        stamps = without_forgotten(stamps, stored.forgotten, known)
        changed = [n for n, now in stamps.items() if not now.gives_rows_of(Stamp.of(known.get(n)))]
        names = list(stamps) if force or not stored.is_whole else changed
        if not (names or stored.to_forget) and stored.is_whole:
            log.info("ingest: no new or changed event file")
            entries, note = _stamped(known, stamps), settings_note(stored, lambda: True)
            if (entries, note) != (stored.entries, stored.note):  # the files have new times
                stored.save(entries, note)
            return
        others = {name: known[name] for name in known.keys() - names}
        parsed, read = parse_files(project, scratch, text_of(names), names, others)
    if project.config.events.orders and not allow_shrink:
        refuse_lost_orders(known, read, stamps)
    gone = [name for name in known if name not in stamps]
    moves = find_moves(stored, gone, read, stamps, parsed)
    moved = [name for name in gone if name in moves or name in stored.moved]
    # Any file whose stamp still fits proves that the settings are the same.
    is_proved = len(changed) < len(stamps)
    note = settings_note(stored, lambda: is_proved or _holds(parsed, stored, [*names, *moved]))
    entries = _load(stored, parsed, read, moved, note, scratch, allow_shrink)
    stored.save(_stamped(entries, stamps), note)
    left = [name for name in gone if name in entries]
    if left and stored.note.get("settings") not in (None, note["settings"]):
        log.warning(
            "ingest: the new settings do not reach the rows of files that have left the source: "
            "%s. Put them back, or run `nightrec forget` on them.",
            named(left),
        )


def _stamped(entries: Entries, stamps: dict[str, Stamp]) -> Entries:
    return entries | {name: entries[name] | {"stamp": str(each)} for name, each in stamps.items()}


def _load(
    stored: Stored,
    parsed: Files,
    read: Entries,
    moved: list[str],
    note: dict[str, Any],
    scratch: Path,
    allow_shrink: bool,
) -> Entries:
    """Commit the parsed rows, unless too much would be lost. Returns the entries, as yet unread."""
    replaced = [*moved, *(name for name in read if name in stored.entries)]
    load = Load(stored, [*replaced, *stored.to_forget], scratch)
    outdated = set(load.changed)
    others = {name: entry for name, entry in stored.entries.items() if name not in outdated}
    times = [e[end] for e in read.values() for end in ("first_time", "latest") if e["kept"]]
    kept, copies = load.deduplicate(parsed, times)
    if not allow_shrink:
        refuse_lost_files(stored, list(others))
        refuse_shrinkage(stored, [name for name in replaced if name not in stored.to_forget], kept)
    rejects = load.rejects(parsed, total(read, "rejected"))
    read = {name: entry | {"load": load.number} for name, entry in read.items()}
    for name, count in load.count_by("source_file", copies).items():
        read[name]["duplicates"] = count
        read[name]["kept"] -= count
    leaving = {name: stored.entries[name] | {"stamp": MOVED} for name in moved}
    leaving |= {name: stored.entries[name] for name in stored.to_forget}
    stored.save(stored.entries | read | leaving, note, is_done=False)
    for rows in (rejects, copies, kept):
        load.commit(rows)
    _report(read, moved)
    return others | read


def _holds(parsed: Files, stored: Stored, names: list[str]) -> bool:
    """Whether the parsed rows hold every stored event of these files."""
    spark = stored.project.spark
    events = stored.files(EVENTS).frame(spark).where(F.col("source_file").isin(names))
    rows = parsed.frame(spark)
    return events.select(*EVENT_VALUES).subtract(rows.select(*EVENT_VALUES)).isEmpty()


def _report(read: Entries, moved: list[str]) -> None:
    if moved:
        log.info("ingest: found under a new name: %s", named(moved))
    statuses = " + ".join(f"{total(read, status):,} {status}" for status in ROW_STATUSES)
    log.info("ingest: %s rows read = %s", f"{total(read, 'read'):,}", statuses)
    if early := [name for name, entry in read.items() if entry["future"]]:
        message = (
            "ingest: %s events are from the future, in %s. No night uses them before their date."
        )
        log.warning(message, f"{total(read, 'future'):,}", named(early))
