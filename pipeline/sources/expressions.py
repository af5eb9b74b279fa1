"""A user's Spark SQL expression on the item file's columns."""

from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.errors import InputError
from pipeline.sources.layout import folded, spellings_in
from pipeline.sources.reading import as_number, is_blank

ID = "_item_id"


class ItemColumns:
    """The item file's own columns. One that holds only numbers is numeric, and a blank is null."""

    def __init__(self, items: DataFrame, expressions: list[str]) -> None:
        row = F.from_json("attributes", "map<string,string>")
        cells = items.select(F.col("item_id").alias(ID), F.explode(row).alias("name", "text"))
        text = F.when(~is_blank("text"), F.col("text"))
        self.cells, number = cells.withColumn("text", text), as_number(F.col("text"))
        # A code such as 007 is no number.
        is_number = number.rlike(r"^[-+]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$")
        kinds = self.cells.groupBy("name").agg(
            F.bool_and(is_number), F.bool_and(number.rlike(r"^-?\d+$"))
        )
        self.kinds = {name: (numeric, whole) for name, numeric, whole in sorted(kinds.collect())}
        words = {word for each in expressions for word in (folded(each), *spellings_in(each))}
        self.used = sorted(words & set(map(folded, self.kinds)))
        typed = (self._typed(word).alias(f"_{n}") for n, word in enumerate(self.used))
        self.frame = self.cells.groupBy(ID).agg(F.count("*"), *typed)

    def _typed(self, word: str) -> Column:
        names = [name for name in self.kinds if folded(name) == word]
        text = F.max(F.when(F.col("name").isin(names), F.col("text")))
        numeric, whole = zip(*(self.kinds[name] for name in names), strict=True)
        if False in numeric or True not in numeric:
            return text
        return as_number(text).cast("double" if False in whole else "bigint")

    def matching(self, expression: str, key: str) -> frozenset[str]:
        """The items for which a condition is true."""
        values = self._evaluate(expression, key, "boolean", T.BooleanType)
        return frozenset(id_ for id_, value in values.items() if value)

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
