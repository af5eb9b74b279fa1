"""Parse the rows of a load into scratch files, count them, and refuse a file that is misread."""

from collections import Counter
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline.config.sources import TIME_FORMS, Events
from pipeline.errors import InputError
from pipeline.ingestion.entries import Entries, blank_entry, instant, total
from pipeline.project import Project
from pipeline.runtime.places import Place
from pipeline.sources.parsing import UNREADABLE_TIME, classify, empty_columns
from pipeline.sources.reading import UNSURVEYED
from pipeline.sources.times import date_orders, in_iso, refuse_half_converted, with_readings
from pipeline.tables.declarations import Table
from pipeline.tables.erased import Erased
from pipeline.tables.files import SCRATCH_OPTIONS, Files, write_frame_to

# By a word of a reject's reason, what to check beside the columns. `{0}` is the source's section.
LIKELY_SETTINGS = {
    "number": "{0}.where, {0}.undo, {0}.value and {0}.nulls",
    "list": "name the elements, as items[] or items.item_id",
    "no order": "{0}.orders",
    "zero": "{0}.time_format. A day's or week's number is no date: name its parts, as in "
    "time: [year, month, day]. If the times only count, set time_format to steps",
    "time": "{0}.time_format (such as auto, or d/M/yyyy H:mm)",
    "type": "clicks.types",
    "scale": "clicks.scale",
    "": "{0}.separator",
}


class Reader(Protocol):
    def __call__(self, names: list[str], lazily: bool) -> DataFrame:
        """The text of the named files, as `read_source` gives it."""


def parse_files(
    project: Project,
    source: Events,
    scratch: Path,
    read_text: Reader,
    names: list[str],
    others: Entries,
) -> tuple[Files, Entries]:
    """A survey of numbers and free-form dates are slow, so they come only where they are needed.

    `others` stay as they are.
    """
    config, orders, shared = project.config, dict[str, str](), project.storage.shared(scratch)

    def attempt() -> tuple[Files, Entries, Counter[str]]:
        rows = classify(text, source, config.clicks, Erased.of(project.tables))
        parsed = to_scratch(rows, shared, *empty_columns(source))
        return parsed, *_count(project, parsed, names)

    text = read_text(names, lazily=True)
    parsed, read, reasons = attempt()
    if reasons[UNSURVEYED]:
        text = read_text(names, lazily=False)
        parsed, read, reasons = attempt()
    if reasons[UNREADABLE_TIME] and source.time_format in TIME_FORMS:
        dated = to_scratch(with_readings(text, config.timezone), shared).frame(project.spark)
        refuse_half_converted(dated)
        if source.time_format == "auto":
            orders = date_orders(dated, source, {e["date_order"] for e in others.values()} - {None})
            text = in_iso(dated, orders)
            parsed, read, _ = attempt()
    _refuse_unusable(project, source, parsed, read)
    facts = {name: {"date_order": orders.get(name), "source": source.name} for name in read}
    return parsed, {name: entry | facts[name] for name, entry in read.items()}


def accepted(parsed: Files, spark: SparkSession) -> DataFrame:
    return parsed.frame(spark).where(F.col("status") == "accepted")


def to_scratch(rows: DataFrame, shared: Place, *empty: str) -> Files:
    """Write rows to scratch Parquet, which is quicker than Spark's cache and takes no memory."""
    columns = {each.name: each.type for each in to_arrow_schema(rows.schema)}
    table = Table("scratch", "Rows between two jobs of a load.", columns)
    folder = shared / uuid4().hex
    rows = rows.drop(*empty)  # readers fill them in, and Spark's writer pays for each null
    schema = pa.schema({name: columns[name] for name in rows.columns})
    return Files(table, shared, write_frame_to(rows, schema, folder, (), **SCRATCH_OPTIONS))


def _count(project: Project, parsed: Files, names: list[str]) -> tuple[Entries, Counter[str]]:
    """Count each file's rows by status, and all rejects by reason.

    Beside the stored columns, an entry has the count of `future` events, the `latest` one's time,
    and the `span` of its rows, whatever their status.
    """
    read: Entries = {name: blank_entry(name) | {"future": 0, "span": ()} for name in names}
    reasons = Counter[str]()
    micros = F.unix_micros("event_time")
    is_future = F.col("event_time") >= project.end_of(project.today())
    groups = (
        parsed.frame(project.spark)
        .groupBy("source_file", "status", "reason")
        .agg(
            F.count("*").alias("rows"),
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
        entry["kept" if status == "accepted" else status] += group.rows
        reasons[group.reason] += group.rows * (status == "rejected")
        if group.latest is not None:
            times: list[Any] = [*entry["span"], instant(group.first_time), instant(group.latest)]
            entry["span"] = min(times), max(times)
        if status == "accepted":
            entry["future"] = group.future
            entry |= {key: instant(group[key]) for key in ("first_time", "last_time", "latest")}
    return read, reasons


def _refuse_unusable(project: Project, source: Events, parsed: Files, read: Entries) -> None:
    """Refuse a file that seems to be misread, so that it does not replace its stored rows."""
    if source.database and total(read, "kept"):
        return  # one day of a table cannot be misread alone
    for name, entry in read.items():
        if entry["rejected"] and not entry["kept"]:
            rows = parsed.frame(project.spark)
            rejects = rows.where((F.col("source_file") == name) & (F.col("status") == "rejected"))
            reason, raw = rejects.select("reason", "raw").head(1)[0]
            setting = next(key for word, key in LIKELY_SETTINGS.items() if word in reason)
            raise InputError(
                f"{name}: none of its {entry['read']:,} rows can be used ({reason}: {raw[:200]}).\n"
                f"Mend the file, or check {source.section}.columns and "
                f"{setting.format(source.section)}."
            )
