"""One load of the event files that are new or have changed.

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
from pipeline.sources.date_order import MONTH_FIRST, in_iso, settle_orders, with_readings
from pipeline.sources.discovery import event_settings, find_files
from pipeline.sources.free_form_dates import DAY_NUMBERS
from pipeline.sources.load import Load
from pipeline.sources.parsing import UNREADABLE_TIME, classify
from pipeline.sources.reading import blaming_settings, read_source
from pipeline.sources.sniffing import group_by_layout
from pipeline.tables.batches import ROW_GROUP_ROWS
from pipeline.tables.declarations import EVENTS, ROW_FATES, SOURCE_FILES, Table
from pipeline.tables.delta import Files
from pipeline.tables.erased import erased_hashes

log = logging.getLogger(__name__)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Scratch files last only for one load, so they are written the quickest way.
SCRATCH_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.enable.dictionary#source_file": "true",
    "parquet.enable.dictionary#fate": "true",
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
Ledger = dict[str, dict[str, Any]]  # rows of `source_files`, by file
Stamps = dict[str, str]


def ingest_events(project: Project, force: bool, scratch: Path) -> None:
    config, tables = project.config, project.tables
    ledger = {row["source_file"]: row for row in tables.files(SOURCE_FILES).rows()}
    trusted = {} if force or tables.version(EVENTS) < 0 else ledger
    with blaming_settings(config.events, "events"):
        find_due = _due_days if config.events.database else _due_files
        text, stamps = find_due(project, trusted, scratch)
        if text is None:
            log.info("ingest: no new or changed event file")
            return
        number = max((row["load"] for row in ledger.values()), default=0) + 1
        earlier = {
            e["date_order"] for name, e in ledger.items() if e["date_order"] and name not in stamps
        }
        parsed, read = _parse(project, scratch, text, list(stamps), earlier)
        read = {name: entry | {"load": number} for name, entry in read.items()}
        # One day of a table cannot be misread alone.
        if not (config.events.database and _total(read, "kept")):
            _refuse_unusable(parsed.frame(project.spark), read)
        unread = {name: entry | {"stamp": None} for name, entry in read.items()}
        load = Load(project, number, [name for name in read if name in ledger], scratch)
        times = [e[end] for e in read.values() for end in ("first_time", "last_time") if e[end]]
        kept, copies = load.sort_out(parsed, times)
        rejects = load.rejects(parsed, _total(read, "rejected"))
        for name, count in load.count_by_file(copies).items():
            read[name]["duplicates"] = count
            read[name]["kept"] -= count
        _write_ledger(project, ledger | unread)
        for rows in (rejects, copies, kept):
            load.commit(rows)
    _write_ledger(project, ledger | {name: read[name] | {"stamp": stamps[name]} for name in read})
    fates = " + ".join(f"{_total(read, fate):,} {fate}" for fate in ROW_FATES)
    log.info("ingest: %s rows read = %s", f"{_total(read, 'read'):,}", fates)


def _due_files(project: Project, ledger: Ledger, scratch: Path) -> tuple[DataFrame | None, Stamps]:
    config, settings = project.config, event_settings(project.config)
    files = find_files(config, "events")
    stamps = _changed({file.name: file.stamp(settings) for file in files}, ledger)
    if not stamps:
        return None, {}
    layouts = group_by_layout(
        [f for f in files if f.name in stamps], config.events, "events", scratch
    )
    log.info("ingest: reading %d of %d event files", len(stamps), len(files))
    return read_source(project.spark, layouts, config.events, "events"), stamps


def _due_days(project: Project, ledger: Ledger, scratch: Path) -> tuple[DataFrame | None, Stamps]:
    source = project.config.events
    layouts = group_by_layout(
        database.dump(project, source, "events", scratch), source, "events", scratch
    )
    text, stamps = database.by_day(
        project, read_source(project.spark, layouts, source, "events"), list(ledger)
    )
    stamps = _changed(stamps, ledger)
    return text.where(F.col("source_file").isin(list(stamps))) if stamps else None, stamps


def _changed(stamps: Stamps, ledger: Ledger) -> Stamps:
    return {
        name: each for name, each in stamps.items() if ledger.get(name, {}).get("stamp") != each
    }


def _parse(
    project: Project, scratch: Path, text: DataFrame, names: list[str], earlier_orders: set[str]
) -> tuple[Files, Ledger]:
    """Python looks at the times only if Spark has failed on some."""
    spark, events, clicks = project.spark, project.config.events, project.config.clicks
    erased = sorted(erased_hashes(project.tables))
    parsed = _written(classify(text, events, clicks, erased), scratch)
    read, unreadable = _tally(parsed.frame(spark), names)
    if not unreadable or events.time_format != "auto":
        return parsed, read
    text = _written(with_readings(text), scratch).frame(spark)
    orders: dict[str, str] = dict.fromkeys(names, events.date_order)
    if events.date_order == "auto":
        orders = settle_orders(text, earlier_orders)
    text = in_iso(text, [name for name, order in orders.items() if order == MONTH_FIRST])
    parsed = _written(classify(text, events, clicks, erased), scratch)
    read, _ = _tally(parsed.frame(spark), names)
    return parsed, {name: entry | {"date_order": orders.get(name)} for name, entry in read.items()}


def _written(rows: DataFrame, scratch: Path) -> Files:
    """Parquet is quicker to make and to read than Spark's cache, and takes no memory."""
    folder = scratch / uuid4().hex
    rows.write.options(**SCRATCH_OPTIONS).parquet(spark_path(folder))
    columns = {each.name: each.type for each in to_arrow_schema(rows.schema)}
    table = Table("scratch", "Rows between two jobs of a load.", columns)
    return Files(table, folder, sorted(folder.glob("*.parquet")))


def _tally(rows: DataFrame, names: list[str]) -> tuple[Ledger, int]:
    """Each file's entry, and the number of times that could not be read."""
    blank = dict.fromkeys(("read", *ROW_FATES), 0) | {"first_time": None, "last_time": None}
    read: Ledger = {name: blank | {"source_file": name} for name in names}
    micros, is_unreadable = F.unix_micros("event_time"), F.col("reason") == UNREADABLE_TIME
    figures = F.count("*"), F.min(micros), F.max(micros), F.count_if(is_unreadable)
    groups = rows.groupBy("source_file", "fate").agg(*figures).collect()
    for name, fate, count, first, last, _ in groups:
        read[name]["read"] += count
        read[name]["kept" if fate == "accepted" else fate] = count
        if fate == "accepted":
            read[name]["first_time"] = EPOCH + timedelta(microseconds=first)
            read[name]["last_time"] = EPOCH + timedelta(microseconds=last)
    return read, sum(group[-1] for group in groups if group["fate"] == "rejected")


def _refuse_unusable(rows: DataFrame, read: Ledger) -> None:
    """A file that is being misread must not replace what it held before."""
    low, high = (EPOCH + timedelta(seconds=number) for number in DAY_NUMBERS)
    for name, entry in read.items():
        if entry["kept"] and low < entry["first_time"] <= entry["last_time"] < high:
            raise InputError(
                f"{name}: its times look like a spreadsheet's day numbers, such as 45370.\n"
                "Format the column as dates, and save the file again."
            )
        if entry["rejected"] and not entry["kept"]:
            rejects = rows.where((F.col("source_file") == name) & (F.col("fate") == "rejected"))
            reason, raw = rejects.select("reason", "raw").head(1)[0]
            setting = next(key for word, key in LIKELY_SETTINGS.items() if word in reason)
            raise InputError(
                f"{name}: none of its {entry['read']:,} rows can be used ({reason}: {raw[:200]}).\n"
                f"Check events.columns and {setting}, or mend the file."
            )


def _total(read: Ledger, count: str) -> int:
    return sum(entry[count] for entry in read.values())


def _write_ledger(project: Project, ledger: Ledger) -> None:
    rows = pa.Table.from_pylist(list(ledger.values()), SOURCE_FILES.schema)
    project.tables.write(SOURCE_FILES, rows)
