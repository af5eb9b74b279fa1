"""Parse text rows into events, and give each row a status."""

from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.schema import Clicks
from pipeline.config.sources import Events
from pipeline.sources.formats.frames import is_blank
from pipeline.sources.reading import UNREADABLE, UNSURVEYED
from pipeline.sources.reshaping import DROPPED_ORDER, EMPTY_LIST, NO_ORDER
from pipeline.sources.times import DAY_SECONDS, parse_time
from pipeline.tables.declarations import UNDO, WITHDRAWN
from pipeline.tables.erased import FIELD_ENDS, MALFORMED_ROW, Erased

UNREADABLE_TIME, ZERO_TIME = "unreadable time", "time of zero"
OF_ERASED_USER = "of an erased user"
LIST_OR_RECORD = r"""^(\[\s*(["'{\]]|\d+\s*,).*|\{\s*["'].*\})$"""
ROUNDED_ID = r"^\d([.,]\d+)?E\+\d\d$"
FIRST_YEAR, LAST_YEAR = 1900, 2200
# By role, the columns of `classify` that are empty without it.
OPTIONAL = {"order": "event_order", "id": "event_id", "basket": "basket_id"}
OPTIONAL |= {"visitor": "visitor_id"} | {r: r for r in ("rating", "title", "category", "version")}


def classify(rows: DataFrame, events: Events, clicks: Clicks, erased: Erased) -> DataFrame:
    """Parse each row and give it a status: filtered, anonymous, rejected or accepted."""
    absent = {name for name, _ in events.columns} - set(rows.columns)
    rows = rows.withColumns({name: F.lit(None).cast("string") for name in absent})
    own_type = F.coalesce(_filled("type"), F.lit(events.type).cast("string"))
    version = F.unix_micros(parse_time(F.col("version"), "auto"))
    rows = rows.withColumns(
        {
            "user": F.coalesce(_filled("user"), _filled("visitor")),
            "event_time": parse_time(F.col("time"), events.time_format),
            "stars": F.col("rating").try_cast("double"),
            "event_type": F.when(F.col("undo"), UNDO).otherwise(F.lower(F.trim(own_type))),
            "version": F.coalesce(F.col("version").try_cast("double"), version),
        }
    )
    is_erased = _mentions_user(erased) if erased else F.lit(False)
    is_unwanted = ~F.col("where") | F.col(DROPPED_ORDER) | _is_another_kind(absent, clicks)
    status = (
        F.when(is_erased, "filtered")
        # In such a row, neither the filter nor the user column can be trusted.
        .when(F.col("malformed") | F.col(UNSURVEYED), "rejected")
        .when(is_unwanted, "filtered")
        .when(F.isnull("user") & ~F.col(NO_ORDER), "anonymous")
        .when(F.col("reason").isNotNull(), "rejected")
        .otherwise("accepted")
    )
    reason = F.when(is_erased, OF_ERASED_USER).otherwise(_reason(absent, events, clicks))
    rows = rows.withColumn("reason", reason).withColumn("status", status)
    # A change record that gives no event takes its row's earlier versions back.
    withdraws = F.col("status").isin("filtered", "anonymous") & F.col("version").isNotNull()
    withdraws &= ~is_blank("id") & ~is_erased
    value = F.when(F.abs("value") < float("inf"), F.col("value"))
    return rows.select(
        "source_file",
        "status",
        "reason",
        F.when(F.col("status") == "rejected", F.col("raw")).alias("raw"),
        F.col("user").alias("user_id"),
        F.col("item").alias("item_id"),
        # A row that is left out still shows which times its file covers.
        F.when(_is_possible() & ~F.col("malformed"), F.col("event_time")).alias("event_time"),
        F.when(~F.col("undo"), F.col("stars")).alias("rating"),
        F.when(withdraws, WITHDRAWN).otherwise(F.col("event_type")).alias("event_type"),
        F.col("order").alias("event_order"),
        F.col("id").alias("event_id"),
        _filled("basket").alias("basket_id"),
        F.col("quantity").try_cast("decimal(38,12)").cast("double").alias("quantity"),
        F.when(F.col("where") & ~F.col("malformed"), _filled("visitor")).alias("visitor_id"),
        F.when(F.col("undo"), -F.abs(value)).otherwise(value).alias("value"),
        *(F.trim(_filled(name)).alias(name) for name in ("title", "category")),
        "version",
    )


def empty_columns(events: Events) -> list[str]:
    """Those of `classify` that can hold no value."""
    empty = [name for role, name in OPTIONAL.items() if getattr(events.columns, role) is None]
    if events.columns.quantity is None and not events.undo:  # which may name it too
        empty.append("quantity")
    typing = events.undo, events.type, events.columns.type, events.columns.version
    return empty + ["event_type"] * (set(typing) == {None}) + ["value"] * (not events.value)


def _filled(name: str) -> Column:
    return F.when(~is_blank(name), F.col(name))


def _has_type(clicks: Clicks, *meanings: str) -> Column:
    return F.coalesce(F.col("event_type").isin(clicks.types_of(*meanings)), F.lit(False))


def _is_another_kind(absent: set[str], clicks: Clicks) -> Column:
    """Whether a row is no event on an item, such as a login, a page view or a total."""
    needs_no_item = F.col(EMPTY_LIST) | is_blank("time") | F.lit("visitor" not in absent)
    if "type" not in absent:
        needs_no_item |= ~_has_type(clicks, "click", "non_click")
    return _has_type(clicks, "ignored") | (is_blank("item") & needs_no_item)


def _start_of(year: int) -> Column:
    return F.lit(f"{year}-01-01").cast("timestamp")


def _is_possible() -> Column:
    time = F.col("event_time")
    return (time >= _start_of(FIRST_YEAR)) & (time < _start_of(LAST_YEAR + 1))


def _reason(absent: set[str], events: Events, clicks: Clicks) -> Column:
    rounded = (
        F.col(name).contains("E+") & F.col(name).rlike(ROUNDED_ID) for name in ("user", "item")
    )
    first = _start_of(FIRST_YEAR)
    is_zero = (F.abs(F.unix_seconds("event_time")) < DAY_SECONDS) | (F.col("event_time") == first)
    reason = (
        F.when(F.col(UNSURVEYED), UNSURVEYED)
        .when(F.col("malformed"), MALFORMED_ROW)
        .when(F.col(NO_ORDER), "line with no order")
        .when(F.col(UNREADABLE).isNotNull(), F.concat(F.lit("unreadable number in "), UNREADABLE))
        .when(is_blank("item"), "missing item id")
        .when(
            F.substring("item", 1, 1).isin("[", "{") & F.col("item").rlike(LIST_OR_RECORD),
            "list or record as item id",
        )
        .when(reduce(Column.__or__, rounded), "id rounded by a spreadsheet")
        .when(is_blank("time"), "missing time")
        .when(F.col("event_time").isNull(), UNREADABLE_TIME)
        .when(~_is_possible(), "impossible time")
        .when(is_zero & F.lit(events.time_format != "steps"), ZERO_TIME)
    )
    if "id" not in absent:
        reason = reason.when(is_blank("id"), "missing event id")
    if "version" not in absent:
        reason = reason.when(F.isnull("version"), "unreadable version")
    reason = reason.when(F.col("undo"), None)
    if "type" not in absent:
        is_known = _has_type(clicks, "click", "non_click")
        reason = reason.when(~is_known, "event type not under clicks.types")
    if "rating" not in absent:
        stars = F.col("stars")
        # In a log with types, most events have no rating.
        reason = reason.when(is_blank("rating"), "missing rating" if "type" in absent else None)
        is_finite = F.coalesce(F.abs(stars) < float("inf"), F.lit(False))
        reason = reason.when(~is_finite, "unreadable rating")
        if clicks.scale:
            reason = reason.when(~stars.between(*clicks.scale), "rating outside the scale")
    return reason


def _mentions_user(erased: Erased) -> Column:
    """Whether a row is of one of the erased users. In a malformed row, any field counts."""
    fields = F.concat(F.split("raw", FIELD_ENDS), F.split("raw", r"""\s*["']?[,;|\t]["']?\s*"""))
    in_text = F.exists(fields, lambda field: erased.matches(field))
    as_read, as_written = map(erased.matches, ("user", "written_user"))
    return as_read | as_written | (F.col("malformed") & in_text)
