"""A user's Spark SQL expression on the item file's columns."""

from typing import Any, NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.sources import Items
from pipeline.errors import InputError
from pipeline.sources.formats.frames import is_blank, keys_of
from pipeline.sources.formats.schema import folded, spellings_in
from pipeline.sources.numbers import Survey, as_number, survey

ID = "_item_id"
WHOLE = r"^\s*[-+]?\d{1,18}\s*$"
CODE = r"^\s*[-+]?(0\d|\d{19})"  # such as 007, which is no number


class Shape(NamedTuple):
    """What a column's cells look like. Both are None if it is blank."""

    is_whole: bool | None
    has_codes: bool | None


class ItemColumns:
    """The item file's own columns. One that holds only numbers is numeric, and a blank is null."""

    def __init__(self, items: DataFrame, expressions: list[str], source: Items | None) -> None:
        row = keys_of(F.col("attributes"))
        cells = items.select(F.col("item_id").alias(ID), F.explode(row).alias("name", "text"))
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
        number = as_number(text, seen.prefers_comma(self.names[n][0], "items", mark))
        is_whole = all(shape.is_whole is not False for shape in shapes)
        return number.cast("bigint" if is_whole else "double").alias(f"_{n}")

    def truths(self, expression: str, key: str) -> dict[str, bool]:
        """By item, where a condition is not null."""
        return self._evaluate(expression, key, "boolean", T.BooleanType)

    def numbers(self, expression: str, key: str) -> dict[str, float]:
        """By item, where the expression has a value."""
        return self._evaluate(expression, key, "double", T.NumericType)

    def _evaluate(self, expression: str, key: str, cast: str, kind: type) -> dict[str, Any]:
        spellings, is_name = spellings_in(expression), expression.strip() in self.shapes
        named = (
            F.col(f"_{n}").alias("value" if is_name else spellings[word])
            for n, word in enumerate(self.used)
            if (word == folded(expression) if is_name else word in spellings)
        )
        try:
            value = F.expr("value" if is_name else expression).alias("value")
            found = self.frame.select(ID, *named).select(ID, value)
            if not isinstance(found.schema["value"].dataType, kind | T.StringType):
                wanted = "true or false" if cast == "boolean" else "a number"
                raise InputError(f'{key} "{expression}" cannot be used: it must give {wanted}.')
            rows = found.select(ID, F.col("value").cast(cast)).dropna().toArrow()
        except PySparkException as error:
            problem = str(error).strip().splitlines()[0].partition(" Did you mean")[0]
            raise InputError(
                f'{key} "{expression}" cannot be used: {problem}\n'
                f"The item file's columns are {', '.join(self.shapes)[:500]}."
            ) from None
        return dict(zip(*rows.to_pydict().values(), strict=True))
