"""A user's Spark SQL expression on the item file's columns."""

from collections.abc import Callable
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.errors import InputError
from pipeline.sources.formats.frames import is_blank, keys_of
from pipeline.sources.formats.schema import folded, spellings_in

ID = "_item_id"
# A code such as 007 is no number.
WHOLE = r"^[-+]?(0|[1-9]\d{0,17})$"
WITH_POINT, WITH_COMMA = (
    rf"^[-+]?(?=[.,]?\d)(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{group}]\d{{3}})+)?"
    rf"([{mark}]\d*)?([eE][-+]?\d+)?$"
    for mark, group in ((".", ","), (",", "."))
)
NUMBER_OF: dict[str, Callable[[Column], Column]] = {
    "whole": lambda text: text.cast("bigint"),
    "point": lambda text: F.translate(text, ",", "").cast("double"),
    "comma": lambda text: F.translate(text, ",.", ".").cast("double"),
}


def _kind(is_whole: bool | None, by_point: bool, by_comma: bool, has_comma: bool) -> str | None:
    """How a column writes numbers; None if it is blank. Where 1,299 could be either, it is text."""
    if is_whole is None:
        return None
    if is_whole:
        return "whole"
    if by_point and not (by_comma and has_comma):
        return "point"
    return "comma" if by_comma and not by_point else "text"


class ItemColumns:
    """The item file's own columns. One that holds only numbers is numeric, and a blank is null."""

    def __init__(self, items: DataFrame, expressions: list[str]) -> None:
        row = keys_of(F.col("attributes"))
        cells = items.select(F.col("item_id").alias(ID), F.explode(row).alias("name", "text"))
        text = F.when(~is_blank("text"), F.col("text"))
        self.cells, number = cells.withColumn("text", text), F.trim("text")
        kinds = self.cells.groupBy("name").agg(
            *(F.bool_and(number.rlike(pattern)) for pattern in (WHOLE, WITH_POINT, WITH_COMMA)),
            F.bool_or(number.contains(",")),
        )
        self.kinds = {name: _kind(*flags) for name, *flags in sorted(kinds.collect())}
        words = {word for each in expressions for word in (folded(each), *spellings_in(each))}
        self.used = sorted(words & set(map(folded, self.kinds)))
        typed = (self._typed(word).alias(f"_{n}") for n, word in enumerate(self.used))
        self.frame = self.cells.groupBy(ID).agg(F.count("*"), *typed)

    def _typed(self, word: str) -> Column:
        kinds = {name: kind for name, kind in self.kinds.items() if folded(name) == word}
        is_numeric = "text" not in kinds.values() and any(kinds.values())
        values = []
        for name, kind in kinds.items():
            text = F.max(F.when(F.col("name") == name, F.col("text")))
            values.append(NUMBER_OF[kind or "whole"](F.trim(text)) if is_numeric else text)
        return F.coalesce(*values)

    def truths(self, expression: str, key: str) -> dict[str, bool]:
        """By item, where a condition is not null."""
        return self._evaluate(expression, key, "boolean", T.BooleanType)

    def numbers(self, expression: str, key: str) -> dict[str, float]:
        """By item, where the expression has a value."""
        return self._evaluate(expression, key, "double", T.NumericType)

    def _evaluate(self, expression: str, key: str, cast: str, kind: type) -> dict[str, Any]:
        spellings, is_name = spellings_in(expression), expression.strip() in self.kinds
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
                f"The item file's columns are {', '.join(self.kinds)[:500]}."
            ) from None
        return dict(zip(*rows.to_pydict().values(), strict=True))
