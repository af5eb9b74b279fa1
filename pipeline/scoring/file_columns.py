"""A user's Spark SQL expression on the columns of the item or the user file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.sources.formats.frames import is_blank, keys_of
from pipeline.sources.formats.schema import folded, spellings_in
from pipeline.sources.numbers import Survey, as_number, survey
from pipeline.tables.declarations import Table

ID = "_id"
WHOLE = r"^\s*[-+]?\d{1,18}\s*$"
CODE = r"^\s*[-+]?(0\d|\d{19})"  # such as 007, which is no number


class Shape(NamedTuple):
    """What a column's cells look like. Both are None if it is blank."""

    is_whole: bool | None
    has_codes: bool | None


class FileColumns:
    """A file's own columns. One that holds only numbers is numeric, and a blank is null."""

    def __init__(
        self, rows: DataFrame, table: Table, expressions: list[str], source: Source | None
    ) -> None:
        """`rows` are of the table `items` or `users`."""
        row, self.section = keys_of(F.col("attributes")), table.name
        cells = rows.select(F.col(table.key[0]).alias(ID), F.explode(row).alias("name", "text"))
        cells = cells.withColumn("text", F.when(~is_blank("text"), F.col("text")))
        text = F.col("text")
        shapes = cells.groupBy("name").agg(
            F.bool_and(text.rlike(WHOLE)), F.bool_or(text.rlike(CODE))
        )
        self.shapes = {name: Shape(*flags) for name, *flags in sorted(shapes.collect())}
        words = {word for each in expressions for word in (folded(each), *spellings_in(each))}
        self.used = sorted(words & set(map(folded, self.shapes)))
        # Files may spell one column in several ways.
        self.names = [[name for name in self.shapes if folded(name) == word] for word in self.used]
        texts = (
            F.max(F.when(F.col("name").isin(names), text)).alias(f"_{n}")
            for n, names in enumerate(self.names)
        )
        file = F.lit(source.label if source else "").alias("source_file")
        frame = cells.groupBy(ID).agg(file, *texts)
        surveys = survey(frame, {n: F.col(f"_{n}") for n in range(len(self.used))})
        mark = source.decimal_mark if source else None
        self.frame = frame.select(ID, *(self._typed(n, each, mark) for n, each in surveys.items()))

    def _typed(self, n: int, seen: Survey, mark: str | None) -> Column:
        text, shapes = F.col(f"_{n}"), [self.shapes[name] for name in self.names[n]]
        if seen.texts or not seen.numbers or any(shape.has_codes for shape in shapes):
            return text
        number = as_number(text, seen.prefers_comma(self.names[n][0], self.section, mark))
        is_whole = all(shape.is_whole is not False for shape in shapes)
        return number.cast("bigint" if is_whole else "double").alias(f"_{n}")

    def truths(self, expression: str, key: str) -> dict[str, bool]:
        """By id, where a condition is not null."""
        return self._by_id(expression, key, "boolean")

    def numbers(self, expression: str, key: str) -> dict[str, float]:
        """By id, where the expression has a value."""
        return self._by_id(expression, key, "double")

    def _by_id(self, expression: str, key: str, cast: str) -> dict[str, Any]:
        with self.blaming(expression, key):
            rows = self.evaluated(expression, key, cast).dropna().toArrow()
        return dict(zip(*rows.to_pydict().values(), strict=True))

    def evaluated(
        self, expression: str, key: str, cast: str, facts: DataFrame | None = None
    ) -> DataFrame:
        """ID and `result`. With `facts`, for its ids, and its columns go before the file's."""
        spellings, is_name = spellings_in(expression), expression.strip() in self.shapes
        own = [name for name in facts.columns if name != ID] if facts else []
        named = (
            F.col(f"_{n}").alias("result" if is_name else spellings[word])
            for n, word in enumerate(self.used)
            if (word == folded(expression) if is_name else word in spellings)
            and word not in map(folded, own)
        )
        rows = self.frame.select(ID, *named)
        rows = facts.join(rows, ID, "left") if facts else rows
        found = rows.select(ID, F.expr("result" if is_name else expression).alias("result"))
        kind = T.BooleanType if cast == "boolean" else T.NumericType
        if not isinstance(found.schema["result"].dataType, kind | T.StringType):
            wanted = "true or false" if cast == "boolean" else "a number"
            raise InputError(f'{key} "{expression}" cannot be used: it must give {wanted}.')
        return found.select(ID, F.col("result").cast(cast))

    @contextmanager
    def blaming(self, expression: str, key: str) -> Iterator[None]:
        try:
            yield
        except PySparkException as error:
            problem = str(error).strip().splitlines()[0].partition(" Did you mean")[0]
            advice = f"The item file's columns are {', '.join(self.shapes)[:500]}."
            if self.section == "users":
                advice = "It may name the user file's columns, idle_days, clicks and value."
            raise InputError(f'{key} "{expression}" cannot be used: {problem}\n{advice}') from None
