"""The output gate: are the staged lists fit to serve? It shares no code with the ranking."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.artifacts import ids_of
from models.ranking.rules import Policy
from pipeline.config import Config
from pipeline.gates.runner import Figure, Result, check_figures, own_checks, run_checks
from pipeline.releases.ledger import is_live
from pipeline.runs.context import Night
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.declarations import LIVE, TEXT

FAULT_ADVICE = "This is a fault in nightrec or in a model that was added to it; please report it."
# Each fault, and the key of its action.
FAULTS = {
    "lists too short": "length",
    "lists too long": "length",
    "lists with broken ranks": "length",
    "lists with bad scores": "length",
    "lists for unknown users": "length",
    "lists with repeats": "repeats",
    "lists with seen items": "rules",
    "lists with unavailable items": "rules",
    "lists over the category cap": "rules",
}
MIN_USERS_FOR_COLLAPSE = 50


@dataclass(frozen=True)
class Expected:
    models: list[str]
    sequences: DataFrame
    items: DataFrame  # item_id, listable, categories, always_known (to every model)
    last_night: DataFrame | None  # the rows in `live`, on a live night after the first


def expected_of(night: Night, folders: dict[str, Path], policy: Policy) -> Expected:
    """Gather what the lists of the models in these folders are checked against."""
    project, spark, rules = night.project, night.project.spark, policy.items
    known = [set(ids_of(folder, "items")) for folder in folders.values()]
    ids, shared = sorted(set.union(*known)), set.intersection(*known)
    allowed = set(ids) if rules.allowed is None else rules.allowed
    items = {
        "item_id": ids,
        "listable": [id_ in allowed and id_ not in rules.excluded for id_ in ids],
        "always_known": [id_ in shared for id_ in ids],
        "categories": pa.array([rules.categories.get(id_, []) for id_ in ids], pa.list_(TEXT)),
    }
    follows_live = is_live(night) and project.live_date() not in (None, night.date)
    return Expected(
        list(folders),
        sequence_files(night).frame(spark),
        spark.createDataFrame(pa.table(items)),
        project.tables.files(LIVE).frame(spark) if follows_live else None,
    )


def check_lists(config: Config, lists: DataFrame, expected: Expected) -> list[Result]:
    gates, facts = config.gates, _facts(config, lists, expected)
    totals = facts.agg(*(F.sum(name) for name in FAULTS), F.avg("covered")).collect()[0]
    served = lists.where(F.col("model") == config.publish.serve)
    figures = [
        Figure(name, getattr(gates.actions, key), total, FAULT_ADVICE, at_most=0)
        for (name, key), total in zip(FAULTS.items(), totals, strict=False)
    ]
    figures += [
        Figure(
            "users covered",
            gates.actions.users_covered,
            totals[-1],
            "Too many users have no item left: check items.columns.available and the rules under "
            "publish, or lower gates.min_users_covered.",
            at_least=gates.min_users_covered,
        ),
        Figure(
            "collapse",
            gates.actions.collapse,
            _collapse(config, served),
            f"That share of the served rows goes to the same {config.publish.k} items.",
            at_most=gates.max_collapse,
        ),
        Figure(
            "churn",
            gates.actions.churn,
            None if expected.last_night is None else _churn(served, expected.last_night),
            "That share of the served rows was not in the same user's list last night.",
            at_most=gates.max_churn,
        ),
    ]
    return check_figures(figures) + run_checks(served, list(own_checks(gates, "lists")))


def _collapse(config: Config, served: DataFrame) -> float | None:
    if config.publish.serve == "popular":
        return None
    by_item = served.where("source = 'model'").groupBy("item_id").count()
    counts = sorted((row["count"] for row in by_item.collect()), reverse=True)
    if sum(counts) < MIN_USERS_FOR_COLLAPSE * config.publish.k:
        return None
    return sum(counts[: config.publish.k]) / sum(counts)


def _churn(served: DataFrame, last_night: DataFrame) -> float | None:
    now, before = (
        rows.groupBy("user_id").agg(F.collect_list("item_id").alias(name))
        for rows, name in ((served, "now"), (last_night, "before"))
    )
    new = F.sum(F.size(F.array_except("now", "before"))) / F.sum(F.size("now"))
    return now.join(before, "user_id", "inner").agg(new).collect()[0][0]


def _facts(config: Config, lists: DataFrame, expected: Expected) -> DataFrame:
    """One row for each list that should exist or does, with a 1 for each thing wrong with it."""
    publish = config.publish
    k, cap = publish.k, publish.max_per_category
    finite = F.coalesce(F.abs("score") < float("inf"), F.lit(False))
    found = (
        lists.join(F.broadcast(expected.items), "item_id", "left")
        .groupBy("user_id", "model")
        .agg(
            F.count("*").alias("size"),
            F.collect_set("item_id").alias("listed"),
            F.sort_array(F.collect_set("rank")).alias("ranks"),
            F.bool_and(finite).alias("finite"),
            F.bool_and("listable").alias("listable"),
            F.array_sort(F.flatten(F.collect_list("categories"))).alias("categories"),
        )
    )
    counts = expected.items.where("always_known").agg(F.count("*"), F.count_if("listable"))
    known, listable = counts.collect()[0]
    seen = F.array_distinct("item_ids") if publish.exclude_seen else F.slice("item_ids", 1, 0)
    models = F.explode(F.lit(expected.models)).alias("model")
    due = expected.sequences.select("user_id", seen.alias("seen"), models)
    size, sorted_ = F.coalesce("size", F.lit(0)), F.col("categories")
    over_cap = F.exists(
        F.transform(sorted_, lambda name, index: F.get(sorted_, index + (cap or k)) == name),
        lambda same: same,
    )
    facts = {
        # Under a cap, only the first `cap` ranks can always be filled.
        "lists too short": size < F.least(F.lit(min(k, cap or k)), listable - F.size("seen")),
        "lists too long": size > k,
        "lists with repeats": F.size("listed") < size,
        "lists with broken ranks": F.col("ranks") != F.sequence(F.lit(1), size.cast("int")),
        "lists with seen items": F.arrays_overlap("listed", "seen"),
        "lists with unavailable items": ~F.col("listable"),
        "lists over the category cap": over_cap if cap else F.lit(False),
        "lists with bad scores": ~F.col("finite"),
        "lists for unknown users": F.col("seen").isNull(),
        "covered": (size > 0) | (F.size("seen") >= known),
    }
    return due.join(found, ["user_id", "model"], "full").select(
        *(F.coalesce(fact, F.lit(False)).cast("int").alias(name) for name, fact in facts.items())
    )
