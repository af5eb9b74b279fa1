"""Read source files into one Spark frame of text columns, named by their config keys."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.sources import TIME_FORMS, Events, Items, Orders, Source, Users
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.sources.discovery import find_files
from pipeline.sources.expressions import is_in_doubt, with_result
from pipeline.sources.formats.frames import MALFORMED, RAW, as_text, field, is_blank, read_files
from pipeline.sources.formats.schema import CSV, FileSchema
from pipeline.sources.formats.sniffing import group_by_schema
from pipeline.sources.missing_ids import without_missing_ids
from pipeline.sources.normalisation import normalised
from pipeline.sources.numeric_columns import NumericColumns
from pipeline.sources.reshaping import ELEMENT, FLAGS, reshaped
from pipeline.sources.source_file import SourceFile

UNREADABLE, UNSURVEYED = "unreadable", "unsurveyed"


class Group(NamedTuple):
    """Files of one schema, and their rows: one for each event or item, by the files' columns."""

    schema: FileSchema
    files: list[SourceFile]
    rows: DataFrame


def read_source(
    project: Project,
    files: list[SourceFile],
    source: Source,
    section: str,
    scratch: Path,
    lazily: bool = False,
) -> DataFrame:
    """Read files as text: source_file, raw, the flags of a row, and the mapped columns.

    A file of items, users or orders also gives `attributes`, all its columns as a JSON object.
    With `lazily`, the numbers hold only if no row is flagged UNSURVEYED.
    """
    groups = own_columns(project, files, source, section, scratch)
    frames = [_mapped(group, source, section, lazily) for group in groups]
    if not frames:
        roles = map(alias_of, source.wanted_columns())
        texts = "source_file", "raw", "attributes", UNREADABLE, "user", "time", "id", *roles
        flags = dict.fromkeys(
            ("malformed", "short", "where", "undo", UNSURVEYED, *FLAGS), F.lit(False)
        )
        blanks = dict.fromkeys((*texts, "written_user"), F.lit("")) | flags
        blanks["value"] = F.lit(0.0)
        return project.spark.range(0).select(*map(Column.alias, blanks.values(), blanks))
    text = reduce(DataFrame.unionByName, frames)
    if customers := getattr(source, "customers", None):
        text = _of_persons(text, _looked_up(project, customers, f"{section}.customers", scratch))
    if source.where and not isinstance(source, Events):
        _refuse_unreadable(text, section)
    return text


def own_columns(
    project: Project, files: list[SourceFile], source: Source, section: str, scratch: Path
) -> Iterator[Group]:
    groups, joined = group_by_schema(project.config, files, source, section, scratch), None
    if orders := getattr(source, "orders", None):
        joined = _looked_up(project, orders, f"{section}.orders", scratch)
    for schema, group in groups.items():
        frame = read_files(project.spark, schema, group, project.storage.shared(scratch))
        yield Group(schema, group, reshaped(frame, schema, source, joined, group[0].name))


def _looked_up(project: Project, source: Source, section: str, scratch: Path) -> DataFrame:
    files = find_files(project.config, source, section)
    return read_source(project, files, source, section, scratch)


def _of_persons(text: DataFrame, customers: DataFrame) -> DataFrame:
    """Replace each user by their person. One whom the file lacks keeps their id."""
    usable = customers.where(F.col("where") & ~F.col("malformed") & ~is_blank("person"))
    persons = usable.groupBy(F.col("user").alias("written_user")).agg(
        F.max("person").alias("person")
    )
    return text.join(persons, "written_user", "left").withColumn(
        "user", F.coalesce("person", "user")
    )


def alias_of(key: str) -> str:
    """Name a config key's column: `columns.user` is `user`, and `features[2]` is `features_2`."""
    return key.removeprefix("columns.").replace("[", "_").removesuffix("]")


@contextmanager
def blaming_settings(source: Source, section: str) -> Iterator[None]:
    """Turn Spark's complaint about a user's expression or pattern into one about the config."""
    try:
        yield
    except PySparkException as error:
        condition = error.getCondition() or ""
        if source.time_format not in TIME_FORMS and "PATTERN" in condition:
            keys = {"time_format": source.time_format}
        elif not (keys := source.expressions()) or not (
            isinstance(error, AnalysisException) or re.search("CAST|DIVIDE|OVERFLOW", condition)
        ):
            raise
        named = " or ".join(f'{section}.{key} "{text}"' for key, text in keys.items())
        raise InputError(f"{named} cannot be used: {str(error).strip().splitlines()[0]}") from None


def _mapped(group: Group, source: Source, section: str, lazily: bool) -> DataFrame:
    schema = group.schema
    numeric = NumericColumns(group.rows, schema, group.files, source, section, lazily)
    frame = _with_expressions(group, numeric, section)
    mapped = {alias_of(key): as_text(frame, field(n)) for key, n in schema.positions}
    mapped |= {alias_of(key): number for key, number in numeric.of_mapped().items()}
    if parts := [F.trim(mapped.pop(key)) for key in list(mapped) if key.startswith("time_")]:
        mapped["time"] = _time_from(parts)
    if parts := [mapped.pop(key) for key in list(mapped) if key.startswith("id_")]:
        mapped["id"] = F.concat_ws("|", *parts)
    for role in (each for each in ("item", "id") if f"other_{each}" in mapped):
        mapped[role] = F.coalesce(F.nullif(mapped[role], F.lit("")), mapped[f"other_{role}"])
    if "clock" in mapped:
        day = F.regexp_replace(mapped["time"], r"[ T]00:00(:00[.0]*)?$", "")  # a spreadsheet's
        mapped["time"] = F.concat_ws(" ", day, mapped["clock"])
    mapped = without_missing_ids(mapped, source)
    if "id" in mapped and ELEMENT in frame.columns:  # the elements of a row are not copies
        mapped["id"] = F.concat(mapped["id"], F.col(ELEMENT))
    mapped["written_user"] = mapped.setdefault("user", F.lit(None).cast("string"))
    for role in mapped:
        steps = source.normalise.get("item" if role == "parent" else role, [])
        mapped[role] = normalised(mapped[role], steps)
    if isinstance(source, Items | Orders | Users):
        cells = ((F.lit(k), numeric.text(n)) for k, n in schema.unambiguous.items())
        mapped["attributes"] = F.to_json(F.create_map(*(each for pair in cells for each in pair)))
    return frame.select(
        "source_file",
        F.coalesce(MALFORMED, RAW).alias("raw"),
        F.col(MALFORMED).isNotNull().alias("malformed"),
        (F.isnull(field(len(schema.names) - 1)) & F.lit(schema.format == CSV)).alias("short"),
        numeric.is_unsurveyed.alias(UNSURVEYED),
        *("where", "undo", "value", UNREADABLE, *FLAGS),
        *map(Column.alias, mapped.values(), mapped),
    )


def _time_from(parts: list[Column]) -> Column:
    """Year, month, day and so on as one text, which is null if a part is missing."""
    year, month, day, *clock = parts
    year = F.regexp_replace(year, r"^(\d\d)$", "20$1")
    hour, minute, second = (F.format_string("%2s", e) for e in [*clock, *[F.lit("0")] * 3][:3])
    clock_text = F.translate(F.concat_ws(":", hour, minute, second), " ", "0")
    return F.concat(year, F.lit("-"), month, F.lit("-"), day, F.lit(" "), clock_text)


def _with_expressions(group: Group, numeric: NumericColumns, section: str) -> DataFrame:
    """Add `where`, `undo` and `value`, and as UNREADABLE a column whose cell is wrongly no number.

    Such a cell counts only if the row's fate hangs on it. That row then passes `where`, so that it
    is rejected or refused, and not filtered.
    """
    frame, schema = group.rows, group.schema
    quantity = [n for key, n in schema.positions if key == "columns.quantity"]
    results = {"where": F.lit(True), "undo": F.lit(False), "value": F.lit(None).cast("double")}
    unreadable = []
    for key, expression in numeric.expressions.items():
        numbers, blamed = numeric.of_expression(key), f"{group.files[0].name}: {section}.{key}"
        frame = with_result(frame, schema, key, expression, numbers, blamed)
        column = numeric.first_unreadable([use.position for use in numbers])
        if key == "value":
            results[key] = F.col("_value")
        else:
            column = F.when(is_in_doubt(F.col(f"_{key}"), expression), column)
            results[key] = F.coalesce(f"_{key}", F.lit(False))
        unreadable.append(column)
        if key == "where":
            results[key] |= column.isNotNull()
    return frame.withColumns(
        results | {UNREADABLE: F.coalesce(*unreadable, numeric.first_unreadable(quantity))}
    )


def _refuse_unreadable(text: DataFrame, section: str) -> None:
    """Refuse a file whose rows have no table of rejects to go to."""
    rows = text.where(F.col(UNREADABLE).isNotNull()).select("source_file", UNREADABLE, "raw")
    for name, column, raw in rows.head(1):
        raise InputError(
            f"{name}: a row has no number in {column}: {raw[:200]}\n"
            f"Mend the row, add the value to {section}.nulls, or test for it in {section}.where."
        )
