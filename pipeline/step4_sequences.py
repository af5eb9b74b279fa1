"""Put each user's events up to the night's end in order."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from pipeline.night import Night, Record
from pipeline.tables.declarations import CLICKS, SEQUENCES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def to_sequences(clicks: "DataFrame", day: date, end: datetime) -> "DataFrame":
    from pyspark.sql import functions as F

    event = F.struct(
        "event_time",
        F.col("event_order").try_cast("decimal(38,9)").alias("order_as_number"),
        "event_order",
        # Ordering an instant's events by item or by file would teach the model that order.
        F.xxhash64("user_id", "item_id", "event_time").alias("tie"),
        "item_id",
        "clicked",
    )
    return (
        clicks.where(F.col("event_time") < end)
        # Gathering lists before the shuffle would not make it any smaller.
        .repartition("user_id")
        .groupBy("user_id")
        .agg(F.sort_array(F.collect_list(event)).alias("events"))
        .select(
            F.lit(day).alias("date"),
            "user_id",
            F.col("events.item_id").alias("item_ids"),
            F.col("events.clicked").alias("clicked"),
            F.col("events.event_time").alias("event_times"),
        )
    )


def inputs(night: Night) -> Any:
    return night.done("clicks")["fingerprint"]


def run(night: Night) -> Record:
    project = night.project
    clicks = project.store.files(CLICKS, night.done("clicks")["tables"][CLICKS.name])
    sequences = to_sequences(clicks.frame(project.spark), night.date, project.end_of(night.date))
    version = project.store.write(SEQUENCES, sequences, [night.date])
    return {"content": night.done("validate")["content"], "tables": {SEQUENCES.name: version}}
