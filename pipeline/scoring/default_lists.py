"""A night's lists for visitors who have no history: the main one, and one for each category."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.artifacts import load_model
from models.popular.model import Popular
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.registry import FALLBACK
from pipeline.runs.context import Night
from pipeline.scoring.arrow import list_columns, to_dataset
from pipeline.scoring.policy import Policies
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.batches import with_constants
from pipeline.tables.declarations import CATEGORY_LISTS, DEFAULT_LIST, SEQUENCES, TEXT, USERS, Table

PRIOR_USERS = 30  # the whole shop's trends count as so many more users in each market
NOBODY = {"user_id": "", "item_ids": [], "clicked": [], "event_times": []}


def write_default_lists(
    night: Night, folders: dict[str, Path], policies: Policies, is_live: bool
) -> None:
    main, by_category = list[pa.Table](), list[pa.Table]()
    for market, popular in _by_market(
        night, cast(Popular, load_model(folders[FALLBACK])), policies
    ):
        for name, policy in policies.lists.items():
            own = replace(policy.in_market(market), only_seen=False, due=None, categories=None)
            named = {"market": pa.scalar(market, TEXT), "list": pa.scalar(name)}
            if policy is policies.main:
                rows = _rows(night, popular, replace(own, per_category=False), policies)
                main.append(with_constants(rows, **named))
            if policy.per_category and name in night.config.all_lists:  # a visitor is in no arm
                by_category.append(with_constants(_rows(night, popular, own, policies), **named))
    _write(night, DEFAULT_LIST, main)
    # A backfill makes no named lists, and must leave those that a rollback would restore.
    if is_live and (by_category or night.project.tables.version(CATEGORY_LISTS) >= 0):
        _write(night, CATEGORY_LISTS, by_category)


def _rows(night: Night, popular: Popular, policy: Policy, policies: Policies) -> pa.Table:
    nobody = pa.RecordBatch.from_pylist([NOBODY], SEQUENCES.schema)
    recommender = Recommender({FALLBACK: popular}, policy, products=policies.products)
    lists = recommender.lists(to_dataset([nobody], night.config.zone), [FALLBACK])[FALLBACK]
    return pa.table(list_columns(nobody["user_id"], lists, recommender.policy))


def _write(night: Night, table: Table, parts: list[pa.Table]) -> None:
    empty = table.schema.empty_table().drop_columns("date")
    rows = pa.concat_tables([empty, *(part.select(empty.column_names) for part in parts)])
    night.project.tables.write_date(table, rows, night.date)


def _by_market(
    night: Night, popular: Popular, policies: Policies
) -> Iterator[tuple[str | None, Popular]]:
    """`popular` on each market's own users, pulled towards the whole shop's where they are few."""
    if not policies.markets:
        yield None, popular
        return
    users = night.project.tables.files(USERS).frame(night.project.spark).select("user_id", "market")
    clicks = recent_clicks(night, popular.config.days)
    prior = popular.scores * PRIOR_USERS / max(clicks.select("user_id").distinct().count(), 1)
    found = clicks.join(users, "user_id", "inner").groupBy("market", "item_id")
    counts = {market: Counter[str]() for market in (None, *policies.markets)}
    for market, item, count in found.agg(F.count_distinct("user_id")).collect():
        counts[market][policies.products.product_of.get(item, item)] += count
    for market in policies.markets:
        own = deepcopy(
            popular, {id(popular.users): popular.users, id(popular.items): popular.items}
        )
        ids = popular.items.vocabulary.ids
        own.scores.copy_(prior + torch.from_numpy(np.array([counts[market][id_] for id_ in ids])))
        yield market, own


def recent_clicks(night: Night, days: float) -> DataFrame:
    """The user_id and item_id of each click of the night's last days."""
    since = night.project.end_of(night.date) - timedelta(days)
    sequences = sequence_files(night).frame(night.project.spark)
    events = sequences.where(F.array_max("event_times") >= since).select(
        "user_id", F.inline(F.arrays_zip("item_ids", "clicked", "event_times"))
    )
    recent = events.where(F.col("clicked") & (F.col("event_times") >= since))
    return recent.select("user_id", F.col("item_ids").alias("item_id"))
