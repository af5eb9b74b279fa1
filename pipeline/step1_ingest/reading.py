"""Source files as one Spark frame of text columns, named by their config keys."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from urllib.parse import quote

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.schema import Source
from pipeline.errors import InputError
from pipeline.spark import literal_path
from pipeline.step1_ingest.layout import Layout, Layouts
from pipeline.step1_ingest.sources import SourceFile

MALFORMED = "_malformed"
JAVA_CHARSETS = {"iso8859-1": "iso-8859-1", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be"}
COMPARED_WITH_NUMBER = r"`?\s*(?:[<>=!]+|(?:not\s+)?(?:between|in\s*\())\s*[-+]?\.?\d"


def read_source(spark: SparkSession, layouts: Layouts, source: Source, section: str) -> DataFrame:
    """One row a source row: source_file, raw, malformed, short, wanted, and the mapped columns."""
    frames = [_read(spark, layout, files, source, section) for layout, files in layouts.items()]
    if not frames:
        text = [
            F.lit("").alias(name)
            for name in ("source_file", "raw", *map(alias_of, source.wanted_columns()))
        ]
        flags = [F.lit(False).alias(name) for name in ("malformed", "short", "wanted")]
        return spark.range(0).select(*text, *flags)
    return reduce(DataFrame.unionByName, frames)


def alias_of(key: str) -> str:
    """`columns.user` is read as `user`, and `features[2]` as `features_2`."""
    return key.removeprefix("columns.").replace("[", "_").removesuffix("]")


def is_blank(column: str) -> Column:
    return F.col(column).isNull() | F.col(column).rlike(r"^\s*$")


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
        raise InputError(f"{section}.{key} cannot be used: {str(error).splitlines()[0]}") from None


def _read(
    spark: SparkSession, layout: Layout, files: list[SourceFile], source: Source, section: str
) -> DataFrame:
    paths = [literal_path(file.path) for file in files]
    fields = [f"_field{place}" for place in range(len(layout.names))]
    uri = F.col("_metadata.file_path").alias("_uri")
    if layout.parquet_types:
        frame = spark.read.option("recursiveFileLookup", True).parquet(*paths)
        frame = frame.select("*", uri).toDF(*fields, "_uri")
        frame = frame.withColumn(MALFORMED, F.lit(None).cast("string"))
        for field, kind in zip(fields, layout.parquet_types, strict=True):
            if kind.startswith("timestamp") and frame.schema[field].dataType == T.LongType():
                frame = frame.withColumn(field, _from_nanoseconds(field, zoned="tz=" in kind))
    else:
        schema = T.StructType(
            [T.StructField(name, T.StringType()) for name in (*fields, MALFORMED)]
        )
        frame = spark.read.csv(
            paths,
            schema,
            sep=layout.separator.replace("\\", "\\\\"),
            header=layout.header,
            encoding=JAVA_CHARSETS.get(layout.encoding, layout.encoding),
            quote='"' if layout.quoted else "",
            escape='"',
            ignoreLeadingWhiteSpace=layout.spaced,
            # Splitting at line ends is faster, but safe only where each is one byte and ends a row.
            multiLine=layout.quoted_newlines or layout.encoding.startswith(("utf-16", "utf-32")),
            columnNameOfCorruptRecord=MALFORMED,
        ).select("*", uri)
    text = [_as_text(frame, name) for name in fields]
    frame = frame.where(F.concat_ws("", *text).rlike(r"\S"))  # spreadsheets leave rows of ,,,
    frame = _with_wanted(frame, fields, layout, source, files[0], section)
    raw = F.concat_ws(layout.separator or ",", *(F.coalesce(each, F.lit("")) for each in text))
    # Spark gives a file as a URI; a plus sign in one is no space.
    path = F.url_decode(
        F.replace(F.regexp_replace("_uri", "^file:/*", "/"), F.lit("+"), F.lit(quote("+")))
    )
    names = spark.createDataFrame(
        [(str(file.path), file.name) for file in files], "_path string, source_file string"
    )
    return frame.join(F.broadcast(names), path == F.col("_path"), "left").select(
        F.coalesce("source_file", F.raise_error(F.concat(F.lit("unplaced "), "_uri"))).alias(
            "source_file"
        ),
        F.coalesce(MALFORMED, raw).alias("raw"),
        F.col(MALFORMED).isNotNull().alias("malformed"),
        F.col(fields[-1]).isNull().alias("short"),
        "wanted",
        *(text[place].alias(alias_of(key)) for key, place in layout.places),
    )


def _from_nanoseconds(field: str, zoned: bool) -> Column:
    """Spark reads the timestamps that pandas writes as plain counts."""
    origin = "timestamp '1970-01-01 00:00:00Z'" if zoned else "timestamp_ntz '1970-01-01'"
    return F.expr(f"timestampadd(MICROSECOND, {field} div 1000, {origin})")


def _as_text(frame: DataFrame, name: str) -> Column:
    column, kind = F.col(name), frame.schema[name].dataType
    if isinstance(kind, T.TimestampType):  # with its offset, as a local time can be ambiguous
        return F.date_format(column, "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX")
    if isinstance(kind, T.ArrayType):
        return F.array_join(column.cast("array<string>"), "|")
    if isinstance(kind, T.DoubleType | T.FloatType):  # an id column with gaps is saved as floats
        whole = column.try_cast("long")
        number = F.when(whole == column, whole.cast("string")).otherwise(column.cast("string"))
        return F.when(~F.isnan(column), number)
    return column.cast("string")


def _with_wanted(
    frame: DataFrame,
    fields: list[str],
    layout: Layout,
    source: Source,
    file: SourceFile,
    section: str,
) -> DataFrame:
    if source.where is None:
        return frame.withColumn("wanted", F.lit(True))
    named = []
    for field, name in zip(fields, layout.names, strict=True):
        numeric = re.search(rf"(?<!\w){re.escape(name)}{COMPARED_WITH_NUMBER}", source.where, re.I)
        as_number = numeric and not layout.parquet_types
        named.append(
            (F.col(field).try_cast("decimal(38,12)") if as_number else F.col(field)).alias(name)
        )
    try:
        wanted = F.coalesce(F.expr(source.where), F.lit(False)).alias("wanted")
        return frame.select("*", *named).select(*frame.columns, wanted)
    except AnalysisException as error:
        raise InputError(
            f'{file.name}: {section}.where "{source.where}" cannot be used on its columns '
            f"({', '.join(layout.names)}): {error.getCondition()}."
        ) from None
