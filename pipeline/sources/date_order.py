"""Parse free-form dates in Spark, and decide whether their day or their month comes first."""

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from pipeline.errors import InputError
from pipeline.runtime.spark import ship_code
from pipeline.sources.free_form_dates import (
    ALL_IN_TWO_DIGITS,
    Readings,
    may_start_with_year,
    readings,
)
from pipeline.sources.parsing import parse_time

DAY_FIRST, MONTH_FIRST = Readings._fields


def with_readings(text: DataFrame, zone: str) -> DataFrame:
    """Add the day-first and the month-first reading of each time that Spark cannot parse."""

    def read_distinct(texts: pd.Series) -> pd.DataFrame:
        codes, distinct = pd.factorize(texts.fillna(""))
        found = (readings(each, zone) for each in distinct)
        return pd.DataFrame(found, columns=Readings._fields).take(codes)

    ship_code(text.sparkSession)
    read = pandas_udf(read_distinct, f"{DAY_FIRST} string, {MONTH_FIRST} string")  # type: ignore[call-overload]
    unread = F.when(parse_time(F.col("time"), "auto").isNull(), F.col("time"))
    return text.withColumn("both", read(unread)).select(*text.columns, "both.*")


def infer_date_orders(text: DataFrame, earlier: set[str]) -> dict[str, str]:
    """Decide each file's date order from its own dates, else from the other files if they agree."""
    _refuse_year_first(text)
    day, month = F.col(DAY_FIRST), F.col(MONTH_FIRST)
    evidence = (
        text.where(~day.eqNullSafe(month))
        .groupBy("source_file")
        .agg(
            F.min(F.when(month.isNull(), F.col("time"))),
            F.min(F.when(day.isNull(), F.col("time"))),
            F.min("time"),
        )
        .collect()
    )
    orders = {}
    for name, only_day, only_month, _ in evidence:
        if only_day and only_month:
            raise InputError(
                f'{name}: it holds both "{only_day}" and "{only_month}".\nMend the file, or set '
                f"events.date_order to {DAY_FIRST} or {MONTH_FIRST}, which rejects the other rows."
            )
        if only_day or only_month:
            orders[name] = DAY_FIRST if only_day else MONTH_FIRST
    known = earlier | set(orders.values())
    for name, *_, example in sorted(evidence):
        if name not in orders and len(known) != 1:
            raise InputError(
                f'{name}: day and month cannot be told apart in "{example}".\n'
                f"Set events.date_order to {DAY_FIRST} or {MONTH_FIRST}, or events.time_format."
            )
    return {name: orders.get(name) or min(known) for name, *_ in evidence}


def _refuse_year_first(text: DataFrame) -> None:
    first, last = (F.count_distinct(F.regexp_extract("time", ALL_IN_TWO_DIGITS, n)) for n in (1, 2))
    short = text.where(F.col("time").rlike(ALL_IN_TWO_DIGITS))
    summary = short.agg(first, last, F.min("source_file"), F.min("time"))
    firsts, lasts, name, example = summary.collect()[0]
    if may_start_with_year(firsts, lasts):
        raise InputError(
            f'{name}: a date such as "{example}" may start with its year.\n'
            "Set events.time_format, such as yy/MM/dd, or else events.date_order."
        )


def in_iso(text: DataFrame, month_first: list[str]) -> DataFrame:
    """Replace free-form dates by ISO 8601. Files not named in `month_first` are day first."""
    is_month_first = F.col("source_file").isin(month_first)
    chosen = F.when(is_month_first, F.col(MONTH_FIRST)).otherwise(F.col(DAY_FIRST))
    return text.withColumn("time", F.coalesce(chosen, "time")).drop(DAY_FIRST, MONTH_FIRST)
