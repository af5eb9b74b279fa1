"""Parse times in Spark. Free-form dates also need to know whether day or month comes first."""

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from pipeline.config.sources import Events
from pipeline.errors import InputError
from pipeline.runtime.spark import ship_code
from pipeline.sources.free_form_dates import (
    ALL_IN_TWO_DIGITS,
    Readings,
    may_start_with_year,
    readings,
)

DAY_FIRST, MONTH_FIRST = Readings._fields
DAY_SECONDS = 86_400
# In a spreadsheet's 1.71035E+09, the last digits are lost.
COUNT = r"^(\d+(\.\d*)?|\d\.\d+[eE]\d+|\d\.\d{6,}[eE]\+\d+)$"
# Spreadsheets count days from 1900. These are the years 1954 to 2119.
DAY_NUMBER, DAY_ZERO = r"^[2-7]\d{4}([.,]\d+)?$", "1899-12-30"
# Digits that spell a date, not a count from 1970.
PACKED_DATES = {
    r"^(19|20)\d{6}$": "yyyyMMdd",
    r"^(19|20)\d{10}$": "yyyyMMddHHmm",
    r"^(19|20)\d{12}$": "yyyyMMddHHmmss",
}
# Below each bound a count from 1970 is in this unit, given in microseconds. One of under nine
# digits is some other number, such as a week's, and stands for no time.
UNIX_UNITS = {10**8: "0", 10**11: "1000000", 10**14: "1000", 10**17: "1", 10**20: "0.001"}


def parse_time(text: Column, time_format: str) -> Column:
    """Parse a time, or give null. A time with no offset is in the project's time zone."""
    text = F.trim(text)
    number, is_count = text.try_cast("decimal(26,6)"), text.rlike(COUNT)
    micros = (
        F.when(number < F.lit(str(bound)).cast("decimal(26,0)"), number * F.expr(unit))
        for bound, unit in UNIX_UNITS.items()
    )
    is_seconds = F.octet_length(text).isin(9, 10) & (text >= "1")
    is_iso = (F.substring(text, 5, 1) == "-") & (F.substring(text, 8, 1) == "-")
    cast = F.when(~text.endswith("BST"), text.try_cast("timestamp"))  # Java's is in Bangladesh
    attempts = [
        # The two commonest come first, and need no regular expression.
        ("unix", is_seconds, F.timestamp_seconds(text.try_cast("long"))),
        ("iso", is_iso, cast),
        *(
            ("iso", text.rlike(e), F.try_to_timestamp(text, F.lit(p)))
            for e, p in PACKED_DATES.items()
        ),
        ("day_number", text.rlike(DAY_NUMBER), _from_day_number(text)),
        ("unix", is_count, F.timestamp_micros(F.coalesce(*micros).try_cast("long"))),
        # The pattern keeps out what Spark would complete from the clock, such as 12:30.
        ("iso", text.rlike(r"^\d{4}-\d\d?-\d\d?"), cast),
    ]
    if time_format == "steps":
        return F.when(is_count & (number < 10**10), F.timestamp_seconds(number))
    chosen = [F.when(fits, time) for form, fits, time in attempts if time_format in ("auto", form)]
    return F.coalesce(*chosen) if chosen else F.try_to_timestamp(text, F.lit(time_format))


def _from_day_number(text: Column) -> Column:
    seconds = F.round(F.translate(text, ",", ".").try_cast("double") * DAY_SECONDS).try_cast("long")
    local = F.timestamp_add("SECOND", seconds, F.lit(DAY_ZERO).cast("timestamp_ntz"))
    return local.cast("timestamp")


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


def date_orders(text: DataFrame, source: Events, earlier: set[str]) -> dict[str, str]:
    """Each file's date order: the config's, else its own dates', else that of the other files."""
    key, given = f"{source.section}.date_order", source.date_order
    day, month = F.col(DAY_FIRST), F.col(MONTH_FIRST)
    examples = (F.min(F.when(other.isNull(), F.col("time"))) for other in (month, day))
    by_file = text.where(~day.eqNullSafe(month)).groupBy("source_file")
    evidence, orders = sorted(by_file.agg(*examples, F.min("time")).collect()), {}
    if given == "auto":
        _refuse_year_first(text, source.section)
    for name, only_day, only_month, _ in evidence:
        shown = {order: e for order, e in ((DAY_FIRST, only_day), (MONTH_FIRST, only_month)) if e}
        if given == "auto" and len(shown) > 1:
            raise InputError(
                f'{name}: it holds both "{only_day}" and "{only_month}".\nMend the file, or set '
                f"{key} to {DAY_FIRST} or {MONTH_FIRST}, which rejects the other rows."
            )
        if given != "auto" and shown and given not in shown:
            raise InputError(
                f'{name}: "{only_day or only_month}" is not {given}, as {key} says.\n'
                "Save it like the other files, or set that key to auto."
            )
        if given != "auto" or shown:
            orders[name] = min(shown) if given == "auto" else given
    known = earlier | set(orders.values())
    for name, *_, example in evidence:
        if name not in orders and len(known) != 1:
            raise InputError(
                f'{name}: day and month cannot be told apart in "{example}".\n'
                f"Set {key} to {DAY_FIRST} or {MONTH_FIRST}, or {source.section}.time_format."
            )
    return {name: orders.get(name) or min(known) for name, *_ in evidence}


def _refuse_year_first(text: DataFrame, section: str) -> None:
    first, last = (F.count_distinct(F.regexp_extract("time", ALL_IN_TWO_DIGITS, n)) for n in (1, 2))
    short = text.where(F.col("time").rlike(ALL_IN_TWO_DIGITS))
    summary = short.agg(first, last, F.min("source_file"), F.min("time"))
    firsts, lasts, name, example = summary.collect()[0]
    if may_start_with_year(firsts, lasts):
        raise InputError(
            f'{name}: a date such as "{example}" may start with its year.\n'
            f"Set {section}.time_format, such as yy/MM/dd, or else {section}.date_order."
        )


def refuse_half_converted(text: DataFrame) -> None:
    """Refuse a file in which a spreadsheet has swapped day and month wherever it could."""
    day, month, time = F.col(DAY_FIRST), F.col(MONTH_FIRST), F.col("time")
    cell = F.to_date(parse_time(time, "auto"))
    swapped = F.when(F.day(cell) <= 12, F.make_date(F.year(cell), F.day(cell), F.month(cell)))
    files = text.groupBy("source_file").agg(
        F.min(F.when(cell != swapped, time)).alias("cell"),
        F.min(F.when(day.isNull() != month.isNull(), time)).alias("text"),
        (F.count(cell) == F.count(swapped)).alias("can_swap"),
        (F.count_if(day != month) == 0).alias("rest_cannot"),
        (F.max(swapped) - F.min(swapped) <= F.max(cell) - F.min(cell)).alias("is_closer"),
    )
    suspects = files.dropna().where("can_swap AND rest_cannot AND is_closer")
    for each in suspects.orderBy("source_file").head(1):
        raise InputError(
            f"{each.source_file}: its times mix date cells, all with a day up to 12 ({each.cell}), "
            f"and text, all with a later day ({each.text}). A spreadsheet seems to have swapped "
            "day and month in the cells.\nExport the file again, and use it without saving it in "
            "a spreadsheet."
        )


def in_iso(text: DataFrame, orders: dict[str, str]) -> DataFrame:
    """Replace free-form dates by ISO 8601."""
    is_month_first = F.col("source_file").isin([n for n in orders if orders[n] == MONTH_FIRST])
    chosen = F.when(is_month_first, F.col(MONTH_FIRST)).otherwise(F.col(DAY_FIRST))
    return text.withColumn("time", F.coalesce(chosen, "time")).drop(DAY_FIRST, MONTH_FIRST)
