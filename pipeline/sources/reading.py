"""Read source files into one Spark frame of text columns, named by their config keys."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.sources import Items, Source
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runtime.spark import literal_path
from pipeline.sources.discovery import SourceFile
from pipeline.sources.layout import CSV, JSON_LINES, Layout, folded, spellings_in
from pipeline.sources.sniffing import group_by_layout

MALFORMED = "_malformed"
SPACES = " \t\r\n"
RAW, URI = "_raw", "_uri"
COMPARED_WITH_NUMBER = r"`?\s*(?:[<>=!]+|(?:not\s+)?(?:between|in\s*\())\s*[-+]?\.?\d"


def read_source(
    project: Project, files: list[SourceFile], source: Source, section: str, scratch: Path
) -> DataFrame:
    """Read files as text: source_file, raw, malformed, short, wanted, and the mapped columns.

    An item file also gives `attributes`, all its columns as a JSON object.
    """
    layouts, spark = group_by_layout(files, source, section, scratch), project.spark
    frames = [_read(spark, layout, group, source, section) for layout, group in layouts.items()]
    if not frames:
        empty = [
            F.lit("").alias(name)
            for name in (
                "source_file",
                "raw",
                "attributes",
                *map(alias_of, source.wanted_columns()),
            )
        ]
        flags = [F.lit(False).alias(name) for name in ("malformed", "short", "wanted")]
        return spark.range(0).select(*empty, *flags)
    text = reduce(DataFrame.unionByName, frames)
    if "clock" not in text.columns:
        return text
    day = F.regexp_replace("time", r"[ T]00:00(:00[.0]*)?$", "")  # as spreadsheets give a date
    return text.withColumn("time", F.concat_ws(" ", day, "clock"))


def alias_of(key: str) -> str:
    """Name a config key's column: `columns.user` is `user`, and `features[2]` is `features_2`."""
    return key.removeprefix("columns.").replace("[", "_").removesuffix("]")


def is_blank(column: str) -> Column:
    text = F.col(column)
    # Text that starts with a visible character need not be trimmed.
    return text.isNull() | ((text < "!") & (F.btrim(text, F.lit(SPACES)) == ""))


def as_number(text: Column) -> Column:
    """Normalise a number's text: a decimal point, and no thousands mark where there are both."""
    text = F.regexp_replace(text, r"^[\s\u00a0]+|[\s\u00a0]+$|,(?=.*\.)|\.(?=.*,)", "")
    return F.translate(text, ",\u2212", ".-")


@contextmanager
def blaming_settings(source: Source, section: str) -> Iterator[None]:
    """Turn Spark's complaint about a user's expression or pattern into one about the config."""
    try:
        yield
    except PySparkException as error:
        condition = error.getCondition() or ""
        if source.time_format != "auto" and "PATTERN" in condition:
            key = f'time_format "{source.time_format}"'
        elif source.where and (isinstance(error, AnalysisException) or "CAST" in condition):
            key = f'where "{source.where}"'
        else:
            raise
        raise InputError(
            f"{section}.{key} cannot be used: {str(error).strip().splitlines()[0]}"
        ) from None


def _read(
    spark: SparkSession, layout: Layout, files: list[SourceFile], source: Source, section: str
) -> DataFrame:
    fields = [f"_field{n}" for n in range(len(layout.columns))]
    own, paths = fields[: len(layout.names)], [literal_path(file.path) for file in files]
    attributes = layout.unambiguous if isinstance(source, Items) else {}
    if layout.format == JSON_LINES:
        frame = _read_json(spark, layout, paths, own, source)
    else:
        frame = (_read_csv if layout.format == CSV else _read_parquet)(spark, layout, paths, own)
    # Rows name their file by its URI, which is spelled with one slash.
    uris = {
        unquote(uri).removeprefix("file://"): uri.replace("///", "/", 1)
        for uri in frame.inputFiles()
    }
    known = {
        "_path": [uris[str(file.path)] for file in files],
        "_name": [file.name for file in files],
    }
    for field, name in zip(fields[len(own) :], layout.folder_names, strict=True):
        known[field] = pa.array([dict(file.folder_values)[name] for file in files], pa.string())
    names = F.broadcast(spark.createDataFrame(pa.table(known)))
    frame = frame.join(names, F.col(URI) == F.col("_path"), "left")
    cells = (e for name, n in attributes.items() for e in (F.lit(name), _as_text(frame, fields[n])))
    whole = (
        [F.to_json(F.create_map(*cells)).alias("attributes")] if isinstance(source, Items) else []
    )
    return _with_wanted(frame, layout, source.where, files[0], section).select(
        F.coalesce("_name", F.raise_error(F.concat(F.lit("unplaced "), URI))).alias("source_file"),
        F.coalesce(MALFORMED, RAW).alias("raw"),
        F.col(MALFORMED).isNotNull().alias("malformed"),
        (F.col(own[-1]).isNull() & F.lit(layout.format == CSV)).alias("short"),
        "wanted",
        *(_as_text(frame, fields[n]).alias(alias_of(key)) for key, n in layout.positions),
        *whole,
    )


def _uri() -> Column:
    return F.col("_metadata.file_path").alias(URI)


def _with_raw(frame: DataFrame, fields: list[str], separator: str) -> DataFrame:
    text = [F.coalesce(_as_text(frame, name), F.lit("")) for name in fields]
    is_filled = (text[0] >= "!") | F.concat(*text).rlike(r"\S")
    # Spreadsheets leave rows of ,,,
    return frame.where(is_filled).withColumn(RAW, F.concat_ws(separator, *text))


def _read_parquet(
    spark: SparkSession, layout: Layout, paths: list[str], fields: list[str]
) -> DataFrame:
    frame = spark.read.option("recursiveFileLookup", True).parquet(*paths)
    frame = frame.select("*", _uri()).toDF(*fields, URI)
    for field, kind in zip(fields, layout.parquet_types, strict=True):
        if kind.startswith("timestamp") and frame.schema[field].dataType == T.LongType():
            frame = frame.withColumn(field, _from_nanoseconds(field, zoned="tz=" in kind))
    return _with_raw(frame, fields, ",").withColumn(MALFORMED, F.lit(None).cast("string"))


def _read_csv(
    spark: SparkSession, layout: Layout, paths: list[str], fields: list[str]
) -> DataFrame:
    spare = ["_spare"] * layout.ends_in_separator
    read = _parse_lines if layout.quoted or layout.spaced else _split_lines
    frame = read(spark, layout, paths, fields + spare)
    if not spare:
        return frame
    is_too_long = ~is_blank(*spare)
    return frame.withColumn(MALFORMED, F.coalesce(MALFORMED, F.when(is_too_long, F.col(RAW))))


def _parse_lines(
    spark: SparkSession, layout: Layout, paths: list[str], fields: list[str]
) -> DataFrame:
    frame = spark.read.csv(
        paths,
        T.StructType([T.StructField(name, T.StringType()) for name in (*fields, MALFORMED)]),
        sep=layout.separator.replace("\\", "\\\\"),
        header=layout.header,
        quote='"' if layout.quoted else "",
        escape='"',
        ignoreLeadingWhiteSpace=layout.spaced,
        multiLine=layout.quoted_newlines,  # splitting at line ends is faster, where each ends a row
        recursiveFileLookup=True,
        columnNameOfCorruptRecord=MALFORMED,
    ).select("*", _uri())
    if layout.header:  # files that were joined into one repeat it
        named = zip(fields, layout.names[:4], strict=False)
        matches = (F.trim(field).eqNullSafe(name) for field, name in named if name)
        frame = frame.where(~reduce(Column.__and__, matches, F.lit(any(layout.names[:4]))))
    return _with_raw(frame, fields, layout.separator)


def _split_lines(
    spark: SparkSession, layout: Layout, paths: list[str], fields: list[str]
) -> DataFrame:
    """Split unquoted lines at the separator, which is twice as fast as Spark's CSV parser."""
    line, separator = F.col("value"), re.escape(layout.separator)
    starts_filled = (line >= "!") & ~line.startswith(layout.separator)
    is_filled = starts_filled | ~line.rlike(rf"^(?:{separator}|[\x00-\x20])*+$")
    is_header = F.trim(line) == layout.header_line.removeprefix("\ufeff").strip(" ")
    lines = spark.read.text(paths, recursiveFileLookup=True).where(is_filled & ~is_header)
    split = lines.select(line.alias(RAW), F.split(line, separator).alias("cells"), _uri())
    cells = (F.nullif(F.get("cells", n), F.lit("")).alias(name) for n, name in enumerate(fields))
    malformed = F.when(F.size("cells") != len(fields), F.col(RAW)).alias(MALFORMED)
    return split.select(*cells, malformed, RAW, URI)


def _read_json(
    spark: SparkSession, layout: Layout, paths: list[str], fields: list[str], source: Source
) -> DataFrame:
    """Read JSON Lines. Fields that are mapped or filtered on are parsed, each as text.

    An item file's other fields are parsed apart, as one of a changing shape spoils no row.
    """
    used, where = {position for _, position in layout.positions}, folded(source.where or "")
    others = set(layout.unambiguous.values()) if isinstance(source, Items) else set()
    trees: dict[str, dict[str, Any]] = {"record": {MALFORMED: {}}}
    columns = [F.lit(None).cast("string")] * len(fields)
    for position, path in enumerate(layout.json_paths):
        is_needed = position in used or folded(layout.names[position]) in where
        if is_needed or position in others:
            name = "record" if is_needed else "rest"
            reduce(lambda branch, key: branch.setdefault(key, {}), (name, *path), trees)
            columns[position] = reduce(Column.getField, path, F.col(name))
    lines = spark.read.text(paths, recursiveFileLookup=True).select(
        F.col("value").alias(RAW), _uri()
    )
    options = {"columnNameOfCorruptRecord": MALFORMED}
    records = {name: F.from_json(RAW, _text_schema(tree), options) for name, tree in trees.items()}
    parsed = lines.where(~is_blank(RAW)).withColumns(records)
    return parsed.select(*map(Column.alias, columns, fields), RAW, URI, f"record.{MALFORMED}")


def _text_schema(tree: dict[str, Any]) -> T.StructType:
    """The schema of nested JSON fields whose leaves are all text."""
    kinds = (_text_schema(each) if each else T.StringType() for each in tree.values())
    return T.StructType(list(map(T.StructField, tree, kinds)))


def _from_nanoseconds(field: str, zoned: bool) -> Column:
    """Convert nanoseconds to a timestamp: Spark reads pandas' timestamps as plain counts."""
    origin = "timestamp '1970-01-01 00:00:00Z'" if zoned else "timestamp_ntz '1970-01-01'"
    return F.expr(f"timestampadd(MICROSECOND, {field} div 1000, {origin})")


def _as_text(frame: DataFrame, name: str) -> Column:
    column, kind = F.col(name), frame.schema[name].dataType
    if isinstance(kind, T.TimestampType):  # with its offset, as a local time can be ambiguous
        return F.date_format(column, "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX")
    if isinstance(kind, T.ArrayType):
        return F.array_join(column.cast("array<string>"), "|")
    if isinstance(kind, T.FractionalType):  # an id column with gaps is saved as floats
        whole = column.try_cast("decimal(38,0)")
        number = F.when(whole == column, whole.cast("string")).otherwise(column.cast("string"))
        return F.when(~F.isnan(column), number)
    return column.cast("string")


def _with_wanted(
    frame: DataFrame, layout: Layout, where: str | None, file: SourceFile, section: str
) -> DataFrame:
    """Add the column `wanted`: whether a row passes the section's filter."""
    if where is None:
        return frame.withColumn("wanted", F.lit(True))
    named, spellings = [], spellings_in(where)
    for position, given in enumerate(layout.columns):
        field = f"_field{position}"
        name, column = spellings.get(folded(given), given), F.col(field)
        numeric = re.search(rf"(?<!\w){re.escape(name)}{COMPARED_WITH_NUMBER}", where, re.I)
        if numeric and frame.schema[field].dataType == T.StringType():
            column = as_number(column).try_cast("decimal(38,12)")
        named.append(column.alias(name))
    try:
        wanted = F.coalesce(F.expr(where), F.lit(False)).alias("wanted")
        return frame.select("*", *named).select(*frame.columns, wanted)
    except AnalysisException as error:
        raise InputError(
            f'{file.name}: {section}.where "{where}" cannot be used on its columns '
            f"({', '.join(layout.columns)}): {error.getCondition()}."
        ) from None
