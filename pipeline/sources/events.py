"""Load the event files that are new or have changed.

A load adds one `load` partition to each table, and rewrites the older partitions that hold rows of
a changed file. `source_files` marks the files as unread first and as read last, so a load that
dies half-way is done again by the next.
"""

import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runtime.spark import spark_path
from pipeline.sources import database
from pipeline.sources.date_order import MONTH_FIRST, in_iso, infer_date_orders, with_readings
from pipeline.sources.discovery import event_settings
from pipeline.sources.free_form_dates import DAY_NUMBERS
from pipeline.sources.load import Load
from pipeline.sources.parsing import UNREADABLE_TIME, classify
from pipeline.sources.reading import blaming_settings, read_source
from pipeline.tables.batches import ROW_GROUP_ROWS
from pipeline.tables.declarations import EVENTS, ROW_STATUSES, SOURCE_FILES, Table
from pipeline.tables.delta import Files
from pipeline.tables.erased import erased_hashes

log = logging.getLogger(__name__)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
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
Entries = dict[str, dict[str, Any]]  # rows of `source_files`, by file


def ingest_events(project: Project, force: bool, scratch: Path) -> None:
    config, tables = project.config, project.tables
    known = {row["source_file"]: row for row in tables.files(SOURCE_FILES).rows()}
    trusted = {} if force or tables.version(EVENTS) < 0 else known
    with blaming_settings(config.events, "events"):
        text, stamps = _read_changed(project, trusted, scratch)
        if text is None:
            log.info("ingest: no new or changed event file")
            return
        number = max((row["load"] for row in known.values()), default=0) + 1
        earlier = {
            e["date_order"] for name, e in known.items() if e["date_order"] and name not in stamps
        }
        parsed, read = _parse(project, scratch, text, list(stamps), earlier)
        read = {name: entry | {"load": number} for name, entry in read.items()}
        # One day of a table cannot be misread alone.
        if not (config.events.database and _total(read, "kept")):
            _refuse_unusable(parsed.frame(project.spark), read)
        unread = {name: entry | {"stamp": None} for name, entry in read.items()}
        load = Load(project, number, [name for name in read if name in known], scratch)
        times = [e[end] for e in read.values() for end in ("first_time", "last_time") if e[end]]
        kept, copies = load.deduplicate(parsed, times)
        rejects = load.rejects(parsed, _total(read, "rejected"))
        for name, count in load.count_by("source_file", copies).items():
            read[name]["duplicates"] = count
            read[name]["kept"] -= count
        _write_entries(project, known | unread)
        for rows in (rejects, copies, kept):
            load.commit(rows)
    _write_entries(project, known | {name: read[name] | {"stamp": stamps[name]} for name in read})
    statuses = " + ".join(f"{_total(read, status):,} {status}" for status in ROW_STATUSES)
    log.info("ingest: %s rows read = %s", f"{_total(read, 'read'):,}", statuses)


def _read_changed(
    project: Project, known: Entries, scratch: Path
) -> tuple[DataFrame | None, dict[str, str]]:
    """The text and the stamps of the new and changed files, or of such days of a database."""
    source, settings = project.config.events, event_settings(project.config)
    files = database.files_of(project, source, "events", scratch)
    if source.database:
        text = read_source(project, files, source, "events", scratch)
        text, stamps = database.by_day(project, text, list(known))
    else:
        stamps = {file.name: file.stamp(settings) for file in files}
    stamps = {name: s for name, s in stamps.items() if known.get(name, {}).get("stamp") != s}
    if not stamps:
        return None, {}
    if source.database:
        return text.where(F.col("source_file").isin(list(stamps))), stamps
    log.info("ingest: reading %d of %d event files", len(stamps), len(files))
    changed = [file for file in files if file.name in stamps]
    return read_source(project, changed, source, "events", scratch), stamps


def _parse(
    project: Project, scratch: Path, text: DataFrame, names: list[str], earlier_orders: set[str]
) -> tuple[Files, Entries]:
    """Parse and count the rows. Free-form dates are slow, so they are tried only where needed."""
    spark, events, clicks = project.spark, project.config.events, project.config.clicks
    erased = sorted(erased_hashes(project.tables))
    parsed = _written(classify(text, events, clicks, erased), scratch)
    read, unreadable = _count(parsed.frame(spark), names)
    if not unreadable or events.time_format != "auto":
        return parsed, read
    text = _written(with_readings(text), scratch).frame(spark)
    orders: dict[str, str] = dict.fromkeys(names, events.date_order)
    if events.date_order == "auto":
        orders = infer_date_orders(text, earlier_orders)
    text = in_iso(text, [name for name, order in orders.items() if order == MONTH_FIRST])
    parsed = _written(classify(text, events, clicks, erased), scratch)
    read, _ = _count(parsed.frame(spark), names)
    return parsed, {name: entry | {"date_order": orders.get(name)} for name, entry in read.items()}


def _written(rows: DataFrame, scratch: Path) -> Files:
    """Write rows to scratch Parquet, which is quicker than Spark's cache and takes no memory."""
    folder = scratch / uuid4().hex
    rows.write.options(**SCRATCH_OPTIONS).parquet(spark_path(folder))
    columns = {each.name: each.type for each in to_arrow_schema(rows.schema)}
    table = Table("scratch", "Rows between two jobs of a load.", columns)
    return Files(table, folder, sorted(folder.glob("*.parquet")))


def _count(rows: DataFrame, names: list[str]) -> tuple[Entries, int]:
    """Count each file's rows by status. Also returns the number of unreadable times."""
    blank = dict.fromkeys(("read", *ROW_STATUSES), 0) | {"first_time": None, "last_time": None}
    read: Entries = {name: blank | {"source_file": name} for name in names}
    micros, is_unreadable = F.unix_micros("event_time"), F.col("reason") == UNREADABLE_TIME
    figures = F.count("*"), F.min(micros), F.max(micros), F.count_if(is_unreadable)
    groups = rows.groupBy("source_file", "status").agg(*figures).collect()
    for name, status, count, first, last, _ in groups:
        read[name]["read"] += count
        read[name]["kept" if status == "accepted" else status] = count
        if status == "accepted":
            read[name]["first_time"] = EPOCH + timedelta(microseconds=first)
            read[name]["last_time"] = EPOCH + timedelta(microseconds=last)
    return read, sum(group[-1] for group in groups if group["status"] == "rejected")


def _refuse_unusable(rows: DataFrame, read: Entries) -> None:
    """Refuse a file that seems to be misread, so that it does not replace its stored rows."""
    low, high = (EPOCH + timedelta(seconds=number) for number in DAY_NUMBERS)
    for name, entry in read.items():
        if entry["kept"] and low < entry["first_time"] <= entry["last_time"] < high:
            raise InputError(
                f"{name}: its times look like a spreadsheet's day numbers, such as 45370.\n"
                "Format the column as dates, and save the file again."
            )
        if entry["rejected"] and not entry["kept"]:
            rejects = rows.where((F.col("source_file") == name) & (F.col("status") == "rejected"))
            reason, raw = rejects.select("reason", "raw").head(1)[0]
            setting = next(key for word, key in LIKELY_SETTINGS.items() if word in reason)
            raise InputError(
                f"{name}: none of its {entry['read']:,} rows can be used ({reason}: {raw[:200]}).\n"
                f"Check events.columns and {setting}, or mend the file."
            )


def _total(read: Entries, count: str) -> int:
    return sum(entry[count] for entry in read.values())


def _write_entries(project: Project, known: Entries) -> None:
    rows = pa.Table.from_pylist(list(known.values()), SOURCE_FILES.schema)
    project.tables.write(SOURCE_FILES, rows)
