"""What is wrong with each staged list. It shares no code with the ranking."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from models.data.files import ids_of
from models.data.products import is_product
from models.ranking.rules import MAIN, Policy
from pipeline.config import Config
from pipeline.config.lists import name_and_arm
from pipeline.gates.last_night import LastNight, last_night_of
from pipeline.runs.context import Night
from pipeline.scoring.policy import Policies
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.declarations import ITEMS, TEXT

Rules = dict[str, Any]  # of one model's list
TEXTS = pa.list_(TEXT)
ROWS_PER_TASK = 100_000  # a task sorts its rows in memory, and the JVM keeps what it has grown to


@dataclass(frozen=True)
class Expected:
    models: list[str]
    sequences: DataFrame  # with each user's `market`, and the `lists` that are for them
    # item_id, siblings (its product's ids), categories, always_known (to every model), and the
    # names of the lists that it is listable_in and pinned_in, and of the markets it is unsold_in
    items: DataFrame
    last_night: LastNight | None
    named: list[str] = field(default_factory=list)
    catalogue: DataFrame | None = None  # the item table, where the config names an item file
    tasks: int = 1


def expected_of(
    night: Night, folders: dict[str, Path], policies: Policies, users: DataFrame
) -> Expected:
    """Gather what the lists of the models in these folders are checked against."""
    project, spark, products = night.project, night.project.spark, policies.products
    lists, sold_in = policies.lists, policies.main.items.sold_in
    known = [set(ids_of(folder, "items")) for folder in folders.values()]
    pins = {name: set(products.ids_for(policy.pins)) for name, policy in lists.items()}
    shared, siblings = set.intersection(*known), dict[str, tuple[str, list[str]]]()
    for id_ in set.union(*known, *pins.values()).difference(products.product_of):
        variants = products.variants.get(id_, []) if is_product(id_) else [id_]
        parent = [products.parents[variants[0]]] if id_ in products.variants else []
        parent = parent if products.ids_for(parent) == [id_] else []
        siblings |= dict.fromkeys(variants, (id_, parent + variants))
    categories = max((each.items.categories for each in lists.values()), key=len)
    items = {
        "item_id": pa.array(siblings, TEXT),
        "siblings": pa.array([own for _, own in siblings.values()], TEXTS),
        "categories": pa.array([categories.get(id_, []) for id_ in siblings], TEXTS),
        "always_known": pa.array([each in shared for each, _ in siblings.values()], pa.bool_()),
        "listable_in": pa.array(
            [[n for n in lists if _allows(lists[n], id_)] for id_ in siblings], TEXTS
        ),
        "pinned_in": pa.array(
            [[n for n in pins if e in pins[n]] for e, _ in siblings.values()], TEXTS
        ),
        "unsold_in": pa.array(
            [[m for m in policies.markets if m not in sold_in.get(id_, [m])] for id_ in siblings],
            TEXTS,
        ),
    }
    sequences = sequence_files(night)
    named_rows = sum(each.k * each.sections for each in policies.named.values())
    rows = sequences.dataset().count_rows() * (
        len(folders) * policies.main.k * policies.main.sections + named_rows
    )
    return Expected(
        list(folders),
        users,
        spark.createDataFrame(pa.table(items)),
        last_night_of(night),
        list(policies.named),
        project.tables.files(ITEMS).frame(spark) if night.config.items else None,
        rows // ROWS_PER_TASK + 1,
    )


def _allows(policy: Policy, id_: str) -> bool:
    allowed = policy.items.allowed
    return id_ not in policy.items.excluded and (allowed is None or id_ in allowed)


def facts_of(config: Config, lists: DataFrame, expected: Expected) -> DataFrame:
    """One row for each list that should exist or does, with a 1 for each thing wrong with it."""
    known, rules = _rules(config, expected)

    def unpinned(column: str, is_capped: Callable[[Rules], bool]) -> Column:
        """To collect costs much, so it is done only in the lists that have a cap to check."""
        is_wanted = F.col("list").isin([each["list"] for each in rules if is_capped(each)])
        is_pinned = F.array_contains("pinned_in", F.col("list"))
        return F.collect_list(F.when(is_wanted & ~is_pinned, F.col(column)))

    found = (
        lists.drop("market")
        .repartition(expected.tasks, "user_id", "model")
        .join(F.broadcast(expected.items), "item_id", "left")
        .groupBy("user_id", "model", "list", "category")
        .agg(
            F.count("*").alias("size"),
            F.collect_list(F.coalesce("siblings", F.array("item_id"))).alias("products"),
            unpinned("siblings", lambda each: each["max_seen"] is not None).alias("unpinned"),
            unpinned("categories", lambda each: each["cap"] < each["k"]).alias("categories"),
            F.flatten(F.collect_list("unsold_in")).alias("unsold_in"),
            F.sort_array(F.collect_list("rank")).alias("ranks"),
            F.bool_and(F.coalesce(F.abs("score") < float("inf"), F.lit(False))).alias("finite"),
            F.bool_and(F.array_contains("listable_in", F.col("list"))).alias("listable"),
        )
        .withColumn("categories", F.sort_array(F.flatten("categories")))
    )
    needs_seen = F.col("new") | F.col("again") | F.col("max_seen").isNotNull()
    seen = F.when(needs_seen, F.col("seen")).otherwise(F.slice("seen", 1, 0))
    due = (
        expected.sequences.select(
            "user_id", "market", "lists", F.array_distinct("item_ids").alias("seen")
        )
        .select("*", F.inline(F.array(*map(_as_struct, rules))))
        .where(F.array_contains("lists", F.col("list")))
        .withColumn("seen", seen)
        .repartition(expected.tasks, "user_id", "model")
    )
    size, names, cap = F.coalesce("size", F.lit(0)), F.col("categories"), F.col("cap")
    over_cap = F.transform(names, lambda name, index: F.get(names, index + cap) == name)
    is_unseen = F.exists("products", lambda ids: ~F.arrays_overlap(ids, F.col("seen")))
    had = F.filter("unpinned", lambda ids: F.arrays_overlap(ids, F.col("seen")))
    firsts = F.transform("products", lambda ids: ids[0])
    facts = {
        "lists too short": size < F.least("least", F.col("eligible") - F.size("seen")),
        "lists too long": size > F.col("k"),
        "lists with repeats": F.size(F.array_distinct(firsts)) < size,
        "lists with broken ranks": F.col("ranks") != F.sequence(F.lit(1), size.cast("int")),
        "lists with seen items": F.col("new") & F.arrays_overlap(F.flatten("products"), "seen"),
        "lists with unseen items": F.col("again") & is_unseen,
        "lists with too many seen items": F.size(had) > F.col("max_seen"),
        "lists with unavailable items": ~F.col("listable"),
        "lists with items of other markets": F.array_contains("unsold_in", F.col("market")),
        "lists over the category cap": F.exists(over_cap, lambda same: same),
        "lists with bad scores": ~F.col("finite"),
        "lists for unknown users": F.col("seen").isNull(),
    }
    covered = F.coalesce((size > 0) | (F.size("seen") >= known), F.lit(False)).cast("int")
    return due.join(found, ["user_id", "model", "list"], "full").select(
        *(F.coalesce(fact, F.lit(False)).cast("int").alias(name) for name, fact in facts.items()),
        # Any other list may well be empty.
        F.when((F.col("list") == MAIN) & ~F.col("again"), covered).alias("covered"),
    )


def _rules(config: Config, expected: Expected) -> tuple[int, list[Rules]]:
    """How many products every model knows, and the rules for each model's list."""
    product, lists = (
        F.col("siblings")[0],
        {name: config.every_list[name] for name in (MAIN, *expected.named)},
    )
    everywhere = F.when(F.size("unsold_in") == 0, product)
    counts = (
        F.count_distinct(F.when(F.array_contains("listable_in", n), everywhere)) for n in lists
    )
    always_known = expected.items.where("always_known")
    known, *listable = always_known.agg(F.count_distinct(product), *counts).collect()[0]
    rules = []
    for (name, each), count in zip(lists.items(), listable, strict=True):
        publish = config.arms.get(name_and_arm(name)[1], config).publish
        k, cap = each.k or publish.k, None if each.per else publish.max_per_category
        values = {
            "list": name,
            "k": k,
            "cap": cap or k,
            # Under a cap, only the first `cap` ranks can always be filled.
            "least": 0 if each.per or each.only_seen or each.rest_days else min(k, cap or k),
            "eligible": count,
            "new": each.excludes_seen(publish.exclude_seen),
            "again": each.only_seen,
            "max_seen": each.max_seen,
        }
        models = expected.models if name == MAIN else config.served_models
        rules += [values | {"model": model} for model in models]
    return known, rules


def _as_struct(rules: Rules) -> Column:
    return F.struct(*(F.lit(value).alias(key) for key, value in rules.items())).withField(
        "max_seen", F.lit(rules["max_seen"]).cast("int")
    )
