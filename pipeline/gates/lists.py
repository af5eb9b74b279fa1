"""The output gate: are the staged lists fit to serve? It shares no code with the ranking."""

from great_expectations.expectations import ExpectColumnMeanToBeBetween, ExpectColumnSumToBeBetween
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config import Config
from pipeline.gates.runner import Check, Result, run_checks

FAULT_ADVICE = "This is a fault in nightrec or in a model that was added to it; please report it."


def check_lists(
    config: Config, lists: DataFrame, sequences: DataFrame, unavailable: DataFrame
) -> list[Result]:
    facts = _facts(config, lists, sequences, unavailable).cache()
    covered = config.gates.min_users_covered
    faults = [name for name in facts.columns if name != "covered"]
    checks = [
        Check(
            name.replace("_", " "),
            ExpectColumnSumToBeBetween(column=name, max_value=0),
            "0",
            FAULT_ADVICE,
        )
        for name in faults
    ]
    checks.append(
        Check(
            "users covered",
            ExpectColumnMeanToBeBetween(column="covered", min_value=covered),
            f"at least {covered}",
            "Too many users have no item left: check items.columns.available and "
            "publish.exclude_seen, or lower gates.min_users_covered.",
        )
    )
    try:
        return run_checks(facts, checks)
    finally:
        facts.unpersist()


def _facts(
    config: Config, lists: DataFrame, sequences: DataFrame, unavailable: DataFrame
) -> DataFrame:
    """One row for each list that should exist or does, with a 1 for each thing wrong with it."""
    pulled = F.broadcast(unavailable.select("item_id", F.lit(True).alias("pulled")))
    finite = F.coalesce(F.abs("score") < float("inf"), F.lit(False))
    found = (
        lists.join(pulled, "item_id", "left")
        .groupBy("user_id", "model")
        .agg(
            F.count("*").alias("size"),
            F.collect_set("item_id").alias("listed"),
            F.sort_array(F.collect_set("rank")).alias("ranks"),
            F.bool_and(finite).alias("finite"),
            F.count("pulled").alias("pulled"),
        )
    )
    catalogue = sequences.select(F.explode("item_ids").alias("item_id")).distinct()
    counts = catalogue.join(pulled, "item_id", "left").agg(F.count("*"), F.count("pulled"))
    known, gone = counts.collect()[0]
    seen = (
        F.array_distinct("item_ids") if config.publish.exclude_seen else F.slice("item_ids", 1, 0)
    )
    models = F.explode(F.lit(list(config.model_settings))).alias("model")
    due = sequences.select("user_id", seen.alias("seen"), models)
    k, size = config.publish.k, F.coalesce("size", F.lit(0))
    facts = {
        "lists_too_short": size < F.least(F.lit(k), known - gone - F.size("seen")),
        "lists_too_long": size > k,
        "lists_with_repeats": F.size("listed") < size,
        "lists_with_broken_ranks": F.col("ranks") != F.sequence(F.lit(1), size.cast("int")),
        "lists_with_seen_items": F.arrays_overlap("listed", "seen"),
        "lists_with_unavailable_items": F.col("pulled") > 0,
        "lists_with_bad_scores": ~F.col("finite"),
        "lists_for_unknown_users": F.col("seen").isNull(),
        "covered": (size > 0) | (F.size("seen") == known),
    }
    return due.join(found, ["user_id", "model"], "full").select(
        *(F.coalesce(fact, F.lit(False)).cast("int").alias(name) for name, fact in facts.items())
    )
