"""How two sets of served lists differ."""

from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

MOVERS, EXAMPLES = 5, 3
PLACE = ["list", "user_id", "category", "rank"]


def list_changes(before: DataFrame, after: DataFrame) -> dict[str, dict[str, Any]]:
    """By list. A row has changed if its place holds another item, or is new or gone."""
    sides = (
        each.select(*PLACE, F.col("item_id").alias(name)).fillna("", "category")
        for name, each in (("before", before), ("after", after))
    )
    places = next(sides).join(next(sides), PLACE, "full").cache()
    is_changed = ~F.col("before").eqNullSafe(F.col("after"))
    try:
        users = places.groupBy("list", "user_id").agg(
            F.count("after").alias("rows"),
            F.count("*").alias("places"),
            F.count_if(is_changed).alias("changed"),
        )
        totals = users.groupBy("list").agg(
            F.count_if(F.col("rows") > 0).alias("users"),
            F.sum("rows").alias("rows"),
            (F.sum("changed") / F.sum("places")).alias("changed_share"),
        )
        found = {row["list"]: row for row in totals.toArrow().to_pylist()}
        for row in found.values():
            del row["list"]
            row |= {"gaining": [], "losing": [], "examples": []}
        for row in _movers(places):
            side = "gaining" if row["after"] > row["before"] else "losing"
            found[row.pop("list")][side].append(row)
        for row in _examples(places, users.where("changed > 0")):
            found[row.pop("list")]["examples"].append(row)
        return found
    finally:
        places.unpersist()


def _movers(places: DataFrame) -> list[dict[str, Any]]:
    """In each list, the items that gain most rows and those that lose most."""
    rows = places.unpivot("list", ["before", "after"], "side", "item_id").dropna()
    counts = rows.groupBy("list", "item_id").agg(
        *(F.count_if(F.col("side") == side).alias(side) for side in ("before", "after"))
    )
    gain = F.col("after") - F.col("before")
    order = Window.partitionBy("list", F.sign(gain)).orderBy(-F.abs(gain), "item_id")
    ranked = counts.where(gain != 0).withColumn("n", F.row_number().over(order))
    return list(ranked.where(F.col("n") <= MOVERS).toArrow().sort_by("n").drop(["n"]).to_pylist())


def _examples(places: DataFrame, changed: DataFrame) -> list[dict[str, Any]]:
    """Some users of each list, with its places in order."""
    order = Window.partitionBy("list").orderBy(F.xxhash64("user_id"))
    some = changed.withColumn("n", F.row_number().over(order)).where(F.col("n") <= EXAMPLES)
    rows = places.join(F.broadcast(some.select("list", "user_id")), ["list", "user_id"], "inner")
    own = F.array_sort(F.collect_list(F.struct("category", "rank", "before", "after")))
    return list(rows.groupBy("list", "user_id").agg(own.alias("places")).toArrow().to_pylist())
