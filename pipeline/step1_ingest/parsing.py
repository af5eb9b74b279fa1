"""Text rows to events: times, ratings, each row's fate and each event's identity."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pipeline.config.schema import Clicks, Events
from pipeline.step1_ingest.reading import is_blank

YEARS = (1900, 2200)
# Digits that spell a date, not a count from 1970.
PACKED_DATES = {r"^(19|20)\d{6}$": "yyyyMMdd", r"^(19|20)\d{12}$": "yyyyMMddHHmmss"}
# Below each bound a count from 1970 is in this unit, given in microseconds.
EPOCH_UNITS = {10**11: "1000000", 10**14: "1000", 10**17: "1", 10**20: "0.001"}


def parse_time(text: Column, time_format: str) -> Column:
    """A timestamp, or null. A time with no offset is in the session's zone, the project's."""
    text = F.trim(text)
    if time_format != "auto":
        return F.try_to_timestamp(text, F.lit(time_format))
    number = text.try_cast("decimal(26,6)")
    micros = F.coalesce(
        *(
            F.when(number < F.lit(str(bound)).cast("decimal(26,0)"), number * F.expr(unit))
            for bound, unit in EPOCH_UNITS.items()
        )
    )
    return F.coalesce(
        *(
            F.when(text.rlike(digits), F.try_to_timestamp(text, F.lit(pattern)))
            for digits, pattern in PACKED_DATES.items()
        ),
        F.when(text.rlike(r"^\d+(\.\d*)?$"), F.timestamp_micros(micros.try_cast("long"))),
        # The pattern keeps out what Spark would complete from the clock, such as 12:30.
        F.when(text.rlike(r"^\d{4}-\d\d?-\d\d?"), text.try_cast("timestamp")),
    )


def classify(rows: DataFrame, events: Events, clicks: Clicks) -> DataFrame:
    """Parse each row and name its fate: filtered, anonymous, rejected or accepted."""
    absent = {name for name, column in events.columns if column is None}
    rows = rows.withColumns({name: F.lit(None).cast("string") for name in absent})
    rows = rows.withColumns(
        {
            "event_time": parse_time(F.col("time"), events.time_format),
            "stars": F.replace(F.trim("rating"), F.lit(","), F.lit(".")).try_cast("double"),
        }
    )
    stars = F.col("stars")
    reason = (
        F.when(F.col("malformed"), "wrong number of fields")
        .when(is_blank("item"), "missing item id")
        .when(is_blank("time"), "missing time")
        .when(F.col("event_time").isNull(), "unreadable time")
        .when(~F.year("event_time").between(*YEARS), "impossible time")
    )
    if "id" not in absent:
        reason = reason.when(is_blank("id"), "missing event id")
    if "rating" not in absent:
        reason = reason.when(is_blank("rating"), "missing rating")
        reason = reason.when(
            ~F.coalesce(F.abs(stars) < float("inf"), F.lit(False)), "unreadable rating"
        )
        if clicks.scale:
            reason = reason.when(~stars.between(*clicks.scale), "rating outside the scale")
    fate = (
        # In a malformed row, neither the filter nor the user column can be trusted.
        F.when(F.col("malformed"), "rejected")
        .when(~F.col("wanted"), "filtered")
        .when(is_blank("user"), "anonymous")
        .when(F.col("reason").isNotNull(), "rejected")
        .otherwise("accepted")
    )
    return (
        rows.withColumn("reason", reason)
        .withColumn("fate", fate)
        .select(
            "source_file",
            "fate",
            "reason",
            F.when(F.col("fate") == "rejected", F.col("raw")).alias("raw"),
            F.col("user").alias("user_id"),
            F.col("item").alias("item_id"),
            F.when(F.col("fate") == "accepted", F.col("event_time")).alias("event_time"),
            stars.alias("rating"),
            F.col("order").alias("event_order"),
            F.col("id").alias("event_id"),
        )
    )


def identify(accepted: DataFrame, by_id: bool) -> DataFrame:
    """Key each event by its id, else by its values and their occurrence number within its file."""
    values = ["user_id", "item_id", "event_time", "rating", "event_order"]
    identity = [F.col("event_id")]
    if not by_id:
        equal_rows = Window.partitionBy("source_file", *values).orderBy("user_id")
        accepted = accepted.withColumn("occurrence", F.row_number().over(equal_rows))
        identity = [F.unix_micros(v).alias(v) if v == "event_time" else F.col(v) for v in values]
        identity.append(F.col("occurrence"))
    key = F.md5(F.to_json(F.struct(*identity)))
    return accepted.select(*values, "source_file", key.alias("event_key"))


def mark_copies(arrivals: DataFrame, held: DataFrame) -> DataFrame:
    """Flag as `copy` each arrival whose key is `held` already, or by an arrival before it."""
    same_key = Window.partitionBy("event_key").orderBy(
        "source_file", "event_time", "user_id", "item_id", "rating", "event_order"
    )
    taken = held.select("event_key", F.lit(True).alias("taken"))
    is_copy = F.col("taken").isNotNull() | (F.row_number().over(same_key) > 1)
    return arrivals.join(taken, "event_key", "left").select(
        *arrivals.columns, is_copy.alias("copy")
    )
