"""Load the event files that are new or have changed.

A load adds one `load` partition to each table, and rewrites the older partitions that hold rows of
a changed file. `source_files` marks the files as unread first and as read last, so a load that
dies half-way is done again by the next.
"""

import logging
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runtime.spark import spark_path
from pipeline.sources.changes import scan_source
from pipeline.sources.date_order import MONTH_FIRST, in_iso, infer_date_orders, with_readings
from pipeline.sources.entries import (
    EPOCH,
    MOVED,
    Entries,
    Stamp,
    blank_entry,
    instant,
    named,
    total,
)
from pipeline.sources.forgotten import without_forgotten
from pipeline.sources.free_form_dates import DAY_NUMBERS
from pipeline.sources.load import Load
from pipeline.sources.meaning import settings_note
from pipeline.sources.moves import find_moves
from pipeline.sources.parsing import UNREADABLE_TIME, classify
from pipeline.sources.reading import blaming_settings
from pipeline.sources.shrinkage import refuse_lost_files, refuse_shrinkage
from pipeline.sources.stored import Stored
from pipeline.tables.batches import ROW_GROUP_ROWS
from pipeline.tables.declarations import EVENT_VALUES, EVENTS, ROW_STATUSES, Table
from pipeline.tables.erased import erased_hashes
from pipeline.tables.files import Files

log = logging.getLogger(__name__)

# Scratch files last only for one load, so they are written the quickest way.
SCRATCH_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.enable.dictionary#source_file": "true",
    "parquet.enable.dictionary#status": "true",
    "parquet.column.statistics.enabled": "false",
    "parquet.size.statistics.enabled": "false",
    "parquet.page.write-checksum.enabled": "false",
    "parquet.block.row.count.limit": str(ROW_GROUP_ROWS),
}
LIKELY_SETTINGS = {
    "time": "events.time_format (such as d/M/yyyy H:mm)",
    "type": "clicks.types",
    "scale": "clicks.scale",
    "": "events.separator",
}


def ingest_events(project: Project, scratch: Path, force: bool, allow_shrink: bool) -> None:
    stored = Stored(project, repair=force)
    known = {name: e for name, e in stored.entries.items() if name not in stored.to_forget}
    seen = {each["source_file"]: each for each in stored.forgotten} | known
    with blaming_settings(project.config.events, "events"):
        stamps, text_of = scan_source(project, seen, scratch)
        stamps = without_forgotten(stamps, stored.forgotten, known)
        changed = [n for n, now in stamps.items() if not now.gives_rows_of(Stamp.of(known.get(n)))]
        names = list(stamps) if force or not stored.is_whole else changed
        if not (names or stored.to_forget) and stored.is_whole:
            log.info("ingest: no new or changed event file")
            entries, note = _stamped(known, stamps), settings_note(stored, lambda: True)
            if (entries, note) != (stored.entries, stored.note):  # the files have new times
                stored.save(entries, note)
            return
        orders = {known[name]["date_order"] for name in known.keys() - names} - {None}
        parsed, read = _parse(project, scratch, text_of(names), names, orders)
    _refuse_unusable(project, parsed, read)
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


def _parse(
    project: Project, scratch: Path, text: DataFrame, names: list[str], earlier_orders: set[str]
) -> tuple[Files, Entries]:
    """Parse and count the rows. Free-form dates are slow, so they are tried only where needed."""
    spark, events, clicks = project.spark, project.config.events, project.config.clicks
    erased = sorted(erased_hashes(project.tables))
    parsed = _written(classify(text, events, clicks, erased), scratch)
    read, unreadable = _count(project, parsed, names)
    if not unreadable or events.time_format != "auto":
        return parsed, read
    text = _written(with_readings(text), scratch).frame(spark)
    orders: dict[str, str] = dict.fromkeys(names, events.date_order)
    if events.date_order == "auto":
        orders = infer_date_orders(text, earlier_orders)
    text = in_iso(text, [name for name, order in orders.items() if order == MONTH_FIRST])
    parsed = _written(classify(text, events, clicks, erased), scratch)
    read, _ = _count(project, parsed, names)
    return parsed, {name: entry | {"date_order": orders.get(name)} for name, entry in read.items()}


def _written(rows: DataFrame, scratch: Path) -> Files:
    """Write rows to scratch Parquet, which is quicker than Spark's cache and takes no memory."""
    folder = scratch / uuid4().hex
    rows.write.options(**SCRATCH_OPTIONS).parquet(spark_path(folder))
    columns = {each.name: each.type for each in to_arrow_schema(rows.schema)}
    table = Table("scratch", "Rows between two jobs of a load.", columns)
    return Files(table, folder, sorted(folder.glob("*.parquet")))


def _count(project: Project, parsed: Files, names: list[str]) -> tuple[Entries, int]:
    """Count each file's rows by status. Also returns the number of unreadable times.

    Beside the stored columns, an entry has the count of `future` events and the `latest` time.
    """
    read = {name: blank_entry(name) | {"future": 0} for name in names}
    micros, is_future = (
        F.unix_micros("event_time"),
        F.col("event_time") >= project.end_of(project.today()),
    )
    groups = (
        parsed.frame(project.spark)
        .groupBy("source_file", "status")
        .agg(
            F.count("*").alias("rows"),
            F.count_if(F.col("reason") == UNREADABLE_TIME).alias("unreadable"),
            F.count_if(is_future).alias("future"),
            F.min(micros).alias("first_time"),
            F.max(F.when(~is_future, micros)).alias("last_time"),
            F.max(micros).alias("latest"),
        )
        .collect()
    )
    for group in groups:
        entry, status = read[group.source_file], group.status
        entry["read"] += group.rows
        entry["kept" if status == "accepted" else status] = group.rows
        if status == "accepted":
            entry["future"] = group.future
            entry |= {key: instant(group[key]) for key in ("first_time", "last_time", "latest")}
    return read, sum(group.unreadable for group in groups if group.status == "rejected")


def _refuse_unusable(project: Project, parsed: Files, read: Entries) -> None:
    """Refuse a file that seems to be misread, so that it does not replace its stored rows."""
    if project.config.events.database and total(read, "kept"):
        return  # one day of a table cannot be misread alone
    low, high = (EPOCH + timedelta(seconds=number) for number in DAY_NUMBERS)
    for name, entry in read.items():
        if entry["kept"] and low < entry["first_time"] <= entry["latest"] < high:
            raise InputError(
                f"{name}: its times look like a spreadsheet's day numbers, such as 45370.\n"
                "Format the column as dates, and save the file again."
            )
        if entry["rejected"] and not entry["kept"]:
            rows = parsed.frame(project.spark)
            rejects = rows.where((F.col("source_file") == name) & (F.col("status") == "rejected"))
            reason, raw = rejects.select("reason", "raw").head(1)[0]
            setting = next(key for word, key in LIKELY_SETTINGS.items() if word in reason)
            raise InputError(
                f"{name}: none of its {entry['read']:,} rows can be used ({reason}: {raw[:200]}).\n"
                f"Check events.columns and {setting}, or mend the file."
            )
