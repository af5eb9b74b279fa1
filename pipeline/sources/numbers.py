"""Read numbers as people and spreadsheets write them, such as `$1,200.50`, `1.299,00` or `(12)`.

Most values have only one reading. `1,200` and `1.200` have two, and take the decimal mark that the
rest of their column shows.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeVar

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.errors import InputError

Key = TypeVar("Key")

POINT, COMMA = "point", "comma"
# Python and Java read all these patterns alike.
SPACE = "[\\s\u00a0\u202f]"
CURRENCY = (
    "(?:[A-Z]{0,2}[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0]|kr\\.?|zł|Kč|Ft|lei|Fr\\.|Rs\\.?|円|元"
    "|AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN"
    "|MYR|NGN|NOK|NZD|PHP|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR)"
)
# What to replace, and with what, to leave only a sign, digits and marks.
CLEANING = (
    (f"^'|^{SPACE}+|{SPACE}+$", ""),
    ("\u2212", "-"),
    (f"(?:^|(?<=^[-+(])){CURRENCY}{SPACE}*|{SPACE}*{CURRENCY}(?=[-)]?$)", ""),
    (r"(?<=\d)[.,][-\u2013]+$", ""),  # a price of 12,-
    (rf"(?<=\d)(?:{SPACE}|['\u2019])(?=\d{{3}}(?!\d))", ""),  # 1 200 and 1'200
)
# As accountants write a negative number.
NEGATIVE = r"^\((.+)\)$|^(.+)-$"
WRITTEN_WITH = {
    name: rf"^[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})"
    rf"([{mark}]\d*)?([eE][-+]?\d+)?$"
    for name, mark, group in ((POINT, ".", ","), (COMMA, ",", "."))
}
# Nearly every value, which has one reading and is spared the other patterns.
PLAIN = r"^-?(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d+)?$"
NO_VALUE = r"(?i)^\s*(null|none|nan|\\N)?\s*$"


def number_readings(text: str) -> dict[str, float]:
    """Parse one value in Python. Returns its number under each decimal mark that fits it."""
    if text.isascii() and text.isdigit():
        return dict.fromkeys(WRITTEN_WITH, float(text))
    for pattern, replacement in CLEANING:
        text = re.sub(pattern, replacement, text)
    text = re.sub(NEGATIVE, r"-\1\2", text)
    digits = {POINT: text.replace(",", ""), COMMA: text.replace(".", "").replace(",", ".")}
    fitting = (mark for mark in digits if re.match(WRITTEN_WITH[mark], text, re.ASCII))
    return {mark: float(digits[mark]) for mark in fitting}


def _readings(text: Column) -> tuple[Column, Column]:
    """Parse a column in Spark: as plain text under a decimal point and a comma, or as null."""
    text = reduce(lambda text, step: F.regexp_replace(text, *step), CLEANING, text)
    text = F.regexp_replace(text, NEGATIVE, "-$1$2")
    return (
        F.when(text.rlike(WRITTEN_WITH[POINT]), F.translate(text, ",", "")),
        F.when(text.rlike(WRITTEN_WITH[COMMA]), F.translate(text, ",.", ".")),
    )


def as_number(text: Column, prefers_comma: Column | bool = False) -> Column:
    """Rewrite a number as text that Spark can cast, and anything else as null.

    `prefers_comma` decides only the values that have two readings.
    """
    point, comma = _readings(text)
    either = F.coalesce(F.when(F.lit(prefers_comma), comma), point, comma)
    return F.when(text.rlike(PLAIN), text).otherwise(either)


def is_unreadable(text: Column) -> Column:
    """Whether a cell holds something that is no number."""
    return text.isNotNull() & as_number(text).isNull() & ~text.rlike(NO_VALUE)


def needs_survey(text: Column) -> Column:
    """Whether a cell's reading may hang on the rest of its column."""
    return text.isNotNull() & ~text.rlike(PLAIN) & ~text.rlike(NO_VALUE)


@dataclass
class Survey:
    """What a column's values are like, with an example of each kind."""

    numbers: int = 0
    texts: int = 0  # that are no numbers
    shown: dict[str, dict[str, str]] = field(default_factory=dict)  # by file and decimal mark
    ambiguous: dict[str, str] = field(default_factory=dict)  # by file

    def prefers_comma(self, column: str, section: str, given: str | None) -> Column:
        """Settle each file's decimal mark: by its values and the config, else by the other files.

        The result is for `as_number`. A value that is left with two readings is refused.
        """
        with_comma = []
        for file, value in sorted(self.ambiguous.items()):
            own = self.shown.get(file, {})
            shown = own if own or given else _merged(self.shown.values())
            marks = {*shown, *filter(None, [given])}
            if len(marks) != 1:
                raise _unsettled(f'{file}: "{value}" in the column {column}', value, shown, section)
            with_comma += [file] * (marks == {COMMA})
        return F.col("source_file").isin(with_comma)


def survey(rows: DataFrame, columns: dict[Key, Column]) -> dict[Key, Survey]:
    """Look at each of these text columns, in one pass over rows that have a `source_file`."""
    found = {key: Survey() for key in columns}
    if not columns:
        return found
    text, cells = F.col("text"), F.posexplode(F.array(*columns.values())).alias("n", "text")
    point, comma = _readings(text)
    kind = (
        F.when(text.rlike(r"^-?\d+$"), "whole")
        .when(text.rlike(PLAIN), POINT)
        .when(text.isNull() | text.rlike(NO_VALUE), "blank")
        .when(point.isNull(), F.when(comma.isNull(), "text").otherwise(COMMA))
        .when(comma.isNull(), POINT)
        .when(point == comma, "whole")
        .otherwise("ambiguous")
    )
    # The patterns are slow, and a column of numbers has few distinct values.
    distinct = rows.select("source_file", cells).groupBy("n", "source_file", "text").count()
    groups = distinct.groupBy("n", "source_file", kind.alias("kind"))
    for n, file, name, count, example in sorted(groups.agg(F.sum("count"), F.min(text)).collect()):
        seen = list(found.values())[n]
        if name == "text":
            seen.texts += count
        elif name != "blank":
            seen.numbers += count
        if name == "ambiguous":
            seen.ambiguous[file] = example
        elif name in (POINT, COMMA):
            seen.shown.setdefault(file, {})[name] = example
    return found


def _merged(examples: Iterable[dict[str, str]]) -> dict[str, str]:
    return {mark: example for each in examples for mark, example in each.items()}


def _unsettled(where: str, value: str, shown: dict[str, str], section: str) -> InputError:
    both = " or ".join(f"{number:g}" for number in number_readings(value).values())
    advice = f"Set {section}.decimal_mark to {POINT} or {COMMA}."
    if shown:
        seen = ", and ".join(f'"{text}" has a decimal {mark}' for mark, text in shown.items())
        advice = f"{seen}. Write the column in one format, and let {section}.decimal_mark agree."
    return InputError(f"{where} may be {both}.\n{advice}")
