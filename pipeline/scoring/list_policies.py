"""Each list's policy, and the refusal of a list that cannot be made."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import date
from functools import cached_property
from math import isfinite
from statistics import median
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from models.data.histories import SECONDS_PER_DAY
from models.data.local_time import end_of_day
from models.data.products import Products
from models.ranking.rules import MAIN, ItemRules, Policy
from pipeline.config import Config
from pipeline.config.lists import ListSettings, name_and_arm, section_of
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.scoring.file_columns import FileColumns
from pipeline.scoring.money import usual_values_in
from pipeline.scoring.policy import Policies, markets_of, todays_policy
from pipeline.scoring.products import products_of, with_clicks
from pipeline.scoring.recipients import check_conditions, conditions_of
from pipeline.tables.declarations import EVENTS, ITEMS, USERS
from pipeline.tables.files import Files

log = logging.getLogger(__name__)

MOST_ROWS_A_USER = 1000  # of one list by category


def night_policies(project: Project, day: date, sequences: Files) -> Policies:
    """Of every list and arm, for the night that has these sequences."""
    config, products = project.config, with_clicks(products_of(project), sequences)
    lists = list_policies(project, day)
    if earners := [key for key, each in config.every_list.items() if each.optimise == "value"]:
        if not (values := usual_values_in(sequences, products)):
            log.warning("%s.optimise has no effect: no click has a value", section_of(earners[0]))
        lists |= {key: replace(lists[key], values=values) for key in earners}
    control = config.experiment.control if config.experiment else None
    return Policies(lists.pop(MAIN), products, lists, control, markets_of(project))


def list_policies(project: Project, day: date, items: DataFrame | None = None) -> dict[str, Policy]:
    """`items` holds the item table's rows, where they are not yet ingested."""
    bases = {arm: todays_policy(project, arm) for arm in ("", *project.config.arms)}
    catalogue = _Catalogue(project, items)
    return {
        key: _policy(key, each, bases[name_and_arm(key)[1]], catalogue, day)
        for key, each in project.config.every_list.items()
    }


def check_lists(
    project: Project, items: DataFrame | None = None, users: DataFrame | None = None
) -> None:
    """Refuse a list that cannot be made. The frames stand in for tables that are not ingested."""
    config, tables = project.config, project.tables
    list_policies(project, project.today(), items)
    conditions = conditions_of(config, list(config.every_list))
    if config.markets or any(conditions.values()):
        users = users or tables.files(USERS).frame(project.spark)
        check_conditions(config, users, conditions)
        _require_one_spelling(items or tables.files(ITEMS).frame(project.spark), users)


def _require_one_spelling(items: DataFrame, users: DataFrame) -> None:
    names = items.selectExpr("explode(markets)").union(users.select("market")).dropna().distinct()
    spellings: dict[str, str] = {}
    for (name,) in sorted(names.collect()):
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f'markets: "{other}" and "{name}" would be two markets.\n'
                "Write each in one way, in the user file and in the item file."
            )


class _Catalogue:
    """The item table, of which only what a list needs is read."""

    def __init__(self, project: Project, items: DataFrame | None) -> None:
        self.project, self._items = project, items

    @cached_property
    def items(self) -> DataFrame:
        return self._items or self.project.tables.files(ITEMS).frame(self.project.spark)

    @cached_property
    def rows(self) -> pa.Table:
        return self.items.select("item_id", "parent_id", "title", "categories").toArrow()

    def _by_id(self, column: str) -> dict[str, Any]:
        pairs = zip(self.rows["item_id"].to_pylist(), self.rows[column].to_pylist(), strict=True)
        return {id_: value for id_, value in pairs if value}

    @cached_property
    def products(self) -> Products:
        return Products(self._by_id("parent_id"), self._by_id("title"))

    @cached_property
    def categories(self) -> dict[str, list[str]]:
        return self.products.inherited(self._by_id("categories"))

    @cached_property
    def columns(self) -> FileColumns:
        config = self.project.config
        texts = [t for each in config.every_list.values() for t in (each.where, each.boost) if t]
        return FileColumns(self.items, ITEMS, texts, config.items)


def _policy(name: str, own: ListSettings, base: Policy, catalogue: _Catalogue, day: date) -> Policy:
    key, exclude_seen = section_of(name), own.excludes_seen(base.exclude_seen)
    boosts = {}
    if own.boost:
        boosts = catalogue.products.inherited(_boosts(catalogue.columns, own.boost, f"{key}.boost"))
    end, horizon = end_of_day(day), catalogue.project.config.evaluation.days * SECONDS_PER_DAY
    policy = Policy(
        k=own.k or base.k,
        exclude_seen=exclude_seen,
        items=_rules(key, own, base.items, catalogue),
        discovery=base.discovery if name_and_arm(name)[0] == MAIN else own.discovery,
        only_seen=own.only_seen,
        per_category=bool(own.per),
        boosts=boosts,
        pins=tuple(dict.fromkeys(own.pins)),
        max_seen=None if exclude_seen else own.max_seen,
        categories=own.categories,
        due=range(end, end + horizon) if own.items == "due" else None,
    )
    if own.per and policy.sections * policy.k > MOST_ROWS_A_USER:
        raise InputError(
            f"{key}: {policy.sections:,} categories of {policy.k} items are more than "
            f"{MOST_ROWS_A_USER:,} rows for each user.\nLower its k, or set its categories."
        )
    return policy


def _rules(key: str, own: ListSettings, rules: ItemRules, catalogue: _Catalogue) -> ItemRules:
    if own.where:
        truths = catalogue.products.inherited(catalogue.columns.truths(own.where, f"{key}.where"))
        if not (wanted := frozenset(id_ for id_, is_true in truths.items() if is_true)):
            log.warning('%s.where "%s" is true of no item today', key, own.where)
        wanted |= catalogue.products.with_variants(own.pins)
        rules = replace(rules, allowed=wanted if rules.allowed is None else wanted & rules.allowed)
    if not own.per:
        return rules
    for pin in own.pins if len(catalogue.rows) else ():
        if catalogue.categories.keys().isdisjoint(catalogue.products.with_variants([pin])):
            raise InputError(
                f'{key}.pins: "{pin}" has no category, so no list by category can hold it.'
            )
    return replace(rules, max_per_category=None, categories=catalogue.categories)


def _boosts(columns: FileColumns, expression: str, key: str) -> dict[str, float]:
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
    unknown = {pin for each in config.every_list.values() for pin in each.pins}
    for find in finders:
        unknown = unknown and unknown.difference(find(unknown))
    for name, each in config.every_list.items():
        if own := [f'"{pin}"' for pin in each.pins if pin in unknown]:
            raise InputError(
                f"{section_of(name)}.pins: no item file or event names {', '.join(own)}.\n"
                "Ids are matched byte for byte. Correct the pin, or take it out."
            )
