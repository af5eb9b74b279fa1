"""Evaluate `where`, `undo` and `value` on a file's columns: text, unless used as numbers."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.errors import InputError
from pipeline.sources.formats.frames import field
from pipeline.sources.formats.schema import WORDS, FileSchema, folded, spellings_in

NUMBER = r"[-+]?\.?\d"
ZERO = r"0(?:\.0*)?"
OPERATOR = r"(?:[-+*/%]|\bdiv\b)"
COMPARISON = r"(?:[<>=!]+|(?:not\s+)?(?:between\b|in\s*\())"
NUMERIC_TYPE = r"(?:double|float|real|dec|numeric|long|short|(?:big|small|tiny)?int)"
NUMERIC_FUNCTION = r"\b(?:abs|round|floor|ceil|ceiling|sign|sqrt|ln|log|pow|mod|double|float|int)"
NULL_FUNCTION = r"\b(?:nvl|ifnull|nullif|coalesce|greatest|least)"
REPLACES_NULL = rf"{NULL_FUNCTION}\s*\(|\b(?:if|nvl2)\s*\(|\bcase\b|<=>"
STARTS, ENDS = r"(?:^|\(|\b(?:and|or|not))\s*", r"\s*(?:$|\)|(?:and|or)\b)"


class Role(Enum):
    SIGN = auto()  # compared with 0, so that the decimal mark does not matter
    NUMBER = auto()
    ORDERED = auto()  # compared with another column, which may hold numbers or dates


# The text before and after a column's name that gives it each role. The first that fits counts.
CONTEXTS = (
    (f"{STARTS}$", rf"\s*[<>=!]+\s*{ZERO}{ENDS}", Role.SIGN),
    (rf"{STARTS}{ZERO}\s*[<>=!]+\s*$", ENDS, Role.SIGN),
    ("", rf"\s*{COMPARISON}[\s(]*{NUMBER}", Role.NUMBER),
    (r"(?<![\w.])[\d.]+\s*[<>=!]+\s*$", "", Role.NUMBER),
    ("", rf"\s*{OPERATOR}(?!\s*interval\b)", Role.NUMBER),
    (rf"{OPERATOR}[\s(]*$", "", Role.NUMBER),
    (rf"{NUMERIC_FUNCTION}\s*\(\s*$", "", Role.NUMBER),
    (rf"{NULL_FUNCTION}\s*\(\s*$", rf"\s*,\s*{NUMBER}", Role.NUMBER),
    ("", rf"\s*(?:as\s|::)\s*{NUMERIC_TYPE}", Role.NUMBER),
    ("", r"\s*(?:<|>)=?\s*[`\w]", Role.ORDERED),
    (r"[`\w]\s*(?:<|>)=?\s*$", "", Role.ORDERED),
)


class Use(NamedTuple):
    """A place in a condition where a column may be meant as a number."""

    position: int  # of the column in its file
    role: Role
    start: int
    end: int


def spelled_out(expression: str, schema: FileSchema) -> str:
    """An expression that is just a column's name needs no backticks."""
    is_name = folded(expression) in map(folded, schema.columns)
    return f"`{expression}`" if is_name else expression


def numeric_uses(condition: str, schema: FileSchema, is_amount: bool) -> Iterator[Use]:
    """In an expression that `is_amount`, any column that holds numbers is meant as one."""
    contexts = (
        [("^$", "$", Role.NUMBER), *CONTEXTS, ("", "", Role.ORDERED)] if is_amount else CONTEXTS
    )
    positions = {folded(name): position for name, position in schema.unambiguous.items()}
    for word in re.finditer(WORDS, condition):
        if not (name := word[1] or word[2]) or word[0].isdigit():  # a literal
            continue
        position = positions.get(folded(name))
        before, after = condition[: word.start()], condition[word.end() :]
        # A function, a typed literal or a field may have a column's name.
        if position is None or re.match(r"\s*[('.\[]", after) or before.endswith("."):
            continue
        for left, right, role in contexts:
            if re.search(left, before, re.I) and re.match(right, after, re.I):
                yield Use(position, role, *word.span())
                break


def is_in_doubt(truth: Column, condition: str) -> Column:
    """Whether a row may have failed a condition only because a number was missing."""
    if re.search(REPLACES_NULL, condition, re.I):
        return ~truth.eqNullSafe(True)
    return truth.isNull()


def with_result(
    frame: DataFrame,
    schema: FileSchema,
    key: str,
    condition: str,
    numbers: dict[Use, Column],
    blamed: str,
) -> DataFrame:
    """Add the column `_key`: the row's value, or whether it meets a condition; null if unknown.

    Each of the `numbers` takes its column's place in the condition.
    """
    spellings, text = spellings_in(condition), condition
    named = [
        F.col(field(position)).alias(spellings.get(folded(name), name))
        for position, name in enumerate(schema.columns)
    ]
    for use in sorted(numbers, key=lambda use: -use.start):
        text = f"{text[: use.start]}_number{use.start}{text[use.end :]}"
        named.append(numbers[use].try_cast("decimal(38,12)").alias(f"_number{use.start}"))
    unknown = F.lit(None).cast("boolean")  # beside it, text is cast and a number is refused
    result = (
        F.expr(text).try_cast("double") if key == "value" else F.coalesce(F.expr(text), unknown)
    )
    try:
        rows = frame.select(F.struct("*").alias("_row"), *named)
        return rows.select("_row.*", result.alias(f"_{key}"))
    except AnalysisException as error:
        raise InputError(
            f'{blamed} "{condition}" cannot be used on its columns '
            f"({', '.join(schema.columns)}): {error.getCondition()}.\n"
            "A name with a dot or a space goes in backticks."
        ) from None
