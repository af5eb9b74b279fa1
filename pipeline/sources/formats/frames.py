"""Spark's reader for each format. A file's columns are `_field0`, `_field1` and so on."""

import re
from functools import reduce
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.runtime.places import Place, Url
from pipeline.runtime.spark import literal_path
from pipeline.sources.formats.schema import CSV, JSON_LINES, FileSchema
from pipeline.sources.formats.through_bucket import staged_records
from pipeline.sources.source_file import SourceFile

MALFORMED, RAW, URI = "_malformed", "_raw", "_uri"
SPACES, INSTANT = " \t\r\n", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX"


def field(position: int) -> str:
    return f"_field{position}"


def is_blank(column: str) -> Column:
    text = F.col(column)
    # Text that starts with a visible character need not be trimmed.
    return text.isNull() | ((text < "!") & (F.btrim(text, F.lit(SPACES)) == ""))


def as_text(frame: DataFrame, name: str, as_json: bool = False) -> Column:
    """A list of plain values is joined by `|`, unless it is wanted `as_json`."""
    column, kind = F.col(name), frame.schema[name].dataType
    if isinstance(kind, T.TimestampType):  # with its offset, as a local time can be ambiguous
        return F.date_format(column, INSTANT)
    if isinstance(kind, T.ArrayType) and not as_json:
        return F.array_join(column.cast("array<string>"), "|")
    if isinstance(kind, T.ArrayType | T.StructType | T.MapType):
        return F.to_json(column, {"timestampFormat": INSTANT})
    if isinstance(kind, T.BinaryType):
        text = column.cast("string")
        return F.when(F.is_valid_utf8(text), text).otherwise(F.lower(F.hex(column)))
    if isinstance(kind, T.FractionalType):  # an id column with gaps is saved as floats
        whole = column.try_cast("decimal(38,0)")
        number = F.when(whole == column, whole.cast("string")).otherwise(column.cast("string"))
        return F.when(~F.isnan(column), number)
    return column.cast("string")


def keys_of(text: Column) -> Column:
    """A JSON object's values as text, by key; null for anything else."""
    return F.from_json(text, "map<string,string>")


def inside(text: Column, path: tuple[str, ...]) -> Column:
    return reduce(lambda outer, key: keys_of(outer)[key], path, text)


class Opened(NamedTuple):
    """Files on a disk that Spark reaches, or their `records` from a bucket."""

    spark: SparkSession
    paths: list[str]
    records: DataFrame | None

    def lines(self) -> DataFrame:
        if self.records is not None:
            return self.records.toDF("value", URI)
        return self.spark.read.text(self.paths, recursiveFileLookup=True).select("value", _uri())


def read_files(
    spark: SparkSession, schema: FileSchema, files: list[SourceFile], shared: Place
) -> DataFrame:
    """The files' own columns and their folders', with `source_file`, RAW, MALFORMED and URI."""
    read = {CSV: _read_csv, JSON_LINES: _read_json}.get(schema.format, _read_parquet)
    own = list(map(field, range(len(schema.names))))
    records = staged_records(spark, schema, files, shared) if isinstance(shared, Url) else None
    frame = read(Opened(spark, [literal_path(file.path) for file in files], records), schema, own)
    # Rows from a disk name their file by its URI, which is spelled with one slash.
    uris = {
        unquote(uri).removeprefix("file://"): uri.replace("///", "/", 1)
        for uri in frame.inputFiles()
    }
    known = {
        "_path": [uris.get(str(file.path), str(file.path)) for file in files],
        "_name": [file.name for file in files],
    }
    for n, name in enumerate(schema.folder_names, len(own)):
        known[field(n)] = pa.array(
            [dict(file.folder_values).get(name) for file in files], pa.string()
        )
    names = F.broadcast(spark.createDataFrame(pa.table(known)))
    name_or_error = F.coalesce("_name", F.raise_error(F.concat(F.lit("unplaced "), URI)))
    return frame.join(names, F.col(URI) == F.col("_path"), "left").withColumn(
        "source_file", name_or_error
    )


def _uri() -> Column:
    return F.col("_metadata.file_path").alias(URI)


def _with_raw(frame: DataFrame, fields: list[str], separator: str) -> DataFrame:
    text = [F.coalesce(as_text(frame, name), F.lit("")) for name in fields]
    is_filled = (text[0] >= "!") | F.concat(*text).rlike(r"\S")
    # Spreadsheets leave rows of ,,,
    return frame.where(is_filled).withColumn(RAW, F.concat_ws(separator, *text))


def _read_parquet(opened: Opened, schema: FileSchema, fields: list[str]) -> DataFrame:
    if (frame := opened.records) is None:
        frame = opened.spark.read.option("recursiveFileLookup", True).parquet(*opened.paths)
        frame = frame.select("*", _uri())
    frame = frame.toDF(*fields, URI)
    for name, kind in zip(fields, schema.parquet_schema, strict=False):
        if kind.startswith("timestamp") and frame.schema[name].dataType == T.LongType():
            # Spark reads pandas' nanoseconds as plain counts.
            start = "timestamp_seconds(0)" if "tz=" in kind else "timestamp_ntz '1970-01-01'"
            micros = f"timestampadd(MICROSECOND, {name} div 1000, {start})"
            frame = frame.withColumn(name, F.expr(micros))
    return _with_raw(frame, fields, ",").withColumn(MALFORMED, F.lit(None).cast("string"))


def _read_csv(opened: Opened, schema: FileSchema, fields: list[str]) -> DataFrame:
    spare = ["_spare"] * schema.ends_in_separator
    read = (
        _parse_lines if schema.quotes in ("doubled", "backslash") or schema.spaced else _split_lines
    )
    frame = read(opened, schema, fields + spare)
    if not spare:
        return frame
    is_too_long = ~is_blank(*spare)
    return frame.withColumn(MALFORMED, F.coalesce(MALFORMED, F.when(is_too_long, F.col(RAW))))


def _parse_lines(opened: Opened, schema: FileSchema, fields: list[str]) -> DataFrame:
    columns = ", ".join(f"{name} string" for name in (*fields, MALFORMED))
    options = {
        "sep": schema.separator.replace("\\", "\\\\"),
        "quote": '"' if schema.quotes in ("doubled", "backslash") else "",
        "escape": "\\" if schema.quotes == "backslash" else '"',
        "ignoreLeadingWhiteSpace": str(schema.spaced),
        "columnNameOfCorruptRecord": MALFORMED,
    }
    if opened.records is not None:
        row = F.from_csv("value", columns, options).alias("row")
        frame = opened.lines().where(~is_blank("value")).select(row, URI).select("row.*", URI)
    else:
        reader = opened.spark.read.options(
            header=schema.header, recursiveFileLookup=True, **options
        )
        # Splitting at line ends is faster, where each ends a row.
        frame = reader.csv(opened.paths, columns, multiLine=schema.quoted_newlines).select(
            "*", _uri()
        )
    if schema.header:  # files that were joined into one repeat it
        named = zip(fields, schema.names[:4], strict=False)
        matches = (F.trim(each).eqNullSafe(name) for each, name in named if name)
        frame = frame.where(~reduce(Column.__and__, matches, F.lit(any(schema.names[:4]))))
    return _with_raw(frame, fields, schema.separator)


def _split_lines(opened: Opened, schema: FileSchema, fields: list[str]) -> DataFrame:
    """Split unquoted lines at the separator, which is twice as fast as Spark's CSV parser."""
    line, separator = F.col("value"), re.escape(schema.separator)
    starts_filled = (line >= "!") & ~line.startswith(schema.separator)
    is_filled = starts_filled | ~line.rlike(rf"^(?:{separator}|[\x00-\x20])*+$")
    is_header = F.trim(line) == schema.header_line.removeprefix("\ufeff").strip(" ")
    lines = opened.lines().where(is_filled & ~is_header)
    parts = F.split(line, separator)
    if schema.quotes == "escapes":
        parts, plain = F.split(line, rf"(?<!\\){separator}"), F.lit(schema.separator)
        parts = F.transform(
            parts, lambda each: F.replace(each, F.concat(F.lit("\\"), plain), plain)
        )
    split = lines.select(line.alias(RAW), parts.alias("cells"), URI)
    cells = (F.nullif(F.get("cells", n), F.lit("")).alias(name) for n, name in enumerate(fields))
    malformed = F.when(F.size("cells") != len(fields), F.col(RAW)).alias(MALFORMED)
    return split.select(*cells, malformed, RAW, URI)


def _read_json(opened: Opened, schema: FileSchema, fields: list[str]) -> DataFrame:
    """Read every field as text, so that one of a changing shape spoils no row."""
    lines = opened.lines().where(~is_blank("value"))
    record = F.col("record")
    parsed = lines.select(F.col("value").alias(RAW), keys_of(F.col("value")).alias("record"), URI)
    cells = (inside(record[path[0]], path[1:]) for path in schema.json_paths)
    malformed = F.when(record.isNull(), F.col(RAW)).alias(MALFORMED)
    return parsed.select(*map(Column.alias, cells, fields), malformed, RAW, URI)
