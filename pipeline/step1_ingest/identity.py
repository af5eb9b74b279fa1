"""Which events are copies: by their id, else by their values and occurrence within their file."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

VALUES = ("user_id", "item_id", "event_time", "rating", "event_type", "event_order")


def rough_key(by_id: bool) -> Column:
    """Equal for an event and its copies, and rarely for others."""
    return F.xxhash64(*(("event_id",) if by_id else VALUES)).alias("rough_key")


def shared_keys(arrivals: DataFrame, held: DataFrame, by_id: bool) -> DataFrame:
    """The rough keys that an arrival shares with any other row.

    Most events are unique, and only these eight bytes of theirs are ever shuffled.
    """
    keys = arrivals.select(rough_key(by_id), F.lit(1).alias("is_new")).unionByName(
        held.select(rough_key(by_id), F.lit(0).alias("is_new"))
    )
    # With nothing to merge, a partial aggregate before the shuffle is wasted.
    groups = keys.repartition("rough_key").groupBy("rough_key")
    counted = groups.agg(F.count("*").alias("rows"), F.max("is_new").alias("any_new"))
    return counted.where("rows > 1 AND any_new = 1").select("rough_key")


def mark_copies(arrivals: DataFrame, held: DataFrame, by_id: bool) -> DataFrame:
    """Number the fresh rows' occurrences, and flag as `copy` each that a row before it holds."""
    equal_rows = Window.partitionBy("source_file", "fresh", *VALUES).orderBy("event_id")
    numbered = F.when(F.col("fresh") & F.lit(not by_id), F.row_number().over(equal_rows))
    arrivals = arrivals.withColumn("occurrence", F.coalesce(numbered, "occurrence"))
    identity = F.struct(*(("event_id",) if by_id else (*VALUES, "occurrence"))).alias("identity")
    taken = held.select(identity, F.lit(True).alias("taken"))
    same_event = Window.partitionBy("identity").orderBy("source_file", *VALUES)
    is_copy = F.col("taken").isNotNull() | (F.row_number().over(same_event) > 1)
    joined = arrivals.select("*", identity).join(taken, "identity", "left")
    return joined.select(*arrivals.columns, is_copy.alias("copy"))
