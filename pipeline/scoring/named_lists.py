"""The policies of the lists under `lists`, and the refusal of those that cannot be made."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from math import isfinite
from statistics import median

import pyarrow.compute as pc
from pyspark.sql import DataFrame

from models.data.products import Products
from models.ranking.rules import Policy
from pipeline.config import Config
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.scoring.item_columns import ItemColumns
from pipeline.tables.declarations import EVENTS, ITEMS

log = logging.getLogger(__name__)

MOST_ROWS_A_USER = 1000  # of one list by category


def named_policies(
    project: Project, main: Policy, items: DataFrame | None = None
) -> dict[str, Policy]:
    """Each list's policy. `items` holds the item table's rows, where they are not yet ingested."""
    config, policies = project.config, {}
    items = items or project.tables.files(ITEMS).frame(project.spark)
    rows = items.select("item_id", "parent_id", "title", "categories").toArrow().to_pydict()
    parents, titles, names = (
        {id_: value for id_, value in zip(rows["item_id"], rows[column], strict=True) if value}
        for column in ("parent_id", "title", "categories")
    )
    products = Products(parents, titles)
    categories = products.inherited(names)
    expressions = [
        text for each in config.lists.values() for text in (each.where, each.boost) if text
    ]
    columns = ItemColumns(items, expressions, config.items) if expressions else None
    for name, each in config.lists.items():
        key, rules = f"lists.{name}", main.items
        if columns and each.where:
            truths = products.inherited(columns.truths(each.where, f"{key}.where"))
            if not (wanted := frozenset(id_ for id_, is_true in truths.items() if is_true)):
                log.warning('%s.where "%s" is true of no item today', key, each.where)
            wanted |= products.with_variants(each.pins)
            rules = replace(
                rules, allowed=wanted if rules.allowed is None else wanted & rules.allowed
            )
        if each.per:
            for pin in each.pins:
                if categories.keys().isdisjoint(products.with_variants([pin])):
                    raise InputError(
                        f'{key}.pins: "{pin}" has no category, so no list by category can hold it.'
                    )
            rules = replace(rules, max_per_category=None, categories=categories)
        boosts = _boosts(columns, each.boost, f"{key}.boost") if columns and each.boost else {}
        policies[name] = policy = Policy(
            k=each.k or main.k,
            exclude_seen=each.excludes_seen(main.exclude_seen),
            items=rules,
            discovery=each.discovery,
            only_seen=each.items == "seen",
            per_category=bool(each.per),
            boosts=products.inherited(boosts),
            pins=tuple(dict.fromkeys(each.pins)),
        )
        if each.per and policy.sections * policy.k > MOST_ROWS_A_USER:
            raise InputError(
                f"{key}: {policy.sections:,} categories of {policy.k} items are more than "
                f"{MOST_ROWS_A_USER:,} rows for each user.\nLower its k, or narrow it with where."
            )
    return policies


def _boosts(columns: ItemColumns, expression: str, key: str) -> dict[str, float]:
    """Each value over the median, which an item with no value counts as."""
    values = {i: value for i, value in columns.numbers(expression, key).items() if isfinite(value)}
    if not (positive := [value for value in values.values() if value > 0]):
        raise InputError(f'{key} "{expression}" cannot be used: it is above 0 for no item.')
    usual = median(positive)
    return {id_: max(value, 0) / usual for id_, value in values.items()}


def in_item_table(project: Project, ids: set[str]) -> set[str]:
    rows = project.tables.files(ITEMS).dataset().to_table(["item_id", "parent_id"])
    return ids.intersection(id_ for column in rows.columns for id_ in column.to_pylist())


def in_event_table(project: Project, ids: set[str]) -> set[str]:
    events, found = project.tables.files(EVENTS).dataset(), set[str]()
    for batch in events.to_batches(["item_id"], pc.field("item_id").isin(list(ids))):
        found.update(batch["item_id"].unique().to_pylist())
        if found == ids:
            break
    return found


def require_known_pins(config: Config, *finders: Callable[[set[str]], Collection[str]]) -> None:
    """Each finder gives those of some ids that it knows; the next is asked only for the rest."""
    unknown = {pin for each in config.lists.values() for pin in each.pins}
    for find in finders:
        unknown = unknown and unknown.difference(find(unknown))
    for name, each in config.lists.items():
        if own := [f'"{pin}"' for pin in each.pins if pin in unknown]:
            raise InputError(
                f"lists.{name}.pins: no item file or event names {', '.join(own)}.\n"
                "Ids are matched byte for byte. Correct the pin, or take it out."
            )
