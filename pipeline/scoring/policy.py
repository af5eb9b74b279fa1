"""Today's policy for lists: K, the item rules and serendipity, from the config and item table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from models.data.products import Products
from models.ranking.rules import MAIN, ItemRules, Policy
from pipeline.config import Config
from pipeline.config.encodings import checked_text
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.runtime.places import place_of, store_error
from pipeline.scoring.products import products_of, unavailable_items
from pipeline.tables.declarations import ITEMS, USERS

if TYPE_CHECKING:
    from models.base import Model
    from models.ranking.recommender import Recommender


@dataclass(frozen=True)
class Policies:
    """What a night's lists obey."""

    main: Policy
    products: Products
    named: dict[str, Policy] = field(default_factory=dict)
    control: str | None = None  # the model that makes the lists of an experiment's control arm
    markets: tuple[str, ...] = ()
    served: tuple[str, ...] = ()  # the models that are, where the others' lists are made too

    @property
    def lists(self) -> dict[str, Policy]:
        return {MAIN: self.main, **self.named}

    def by_market(self) -> dict[str | None, list[str | None]]:
        """The markets that sell the same items, under the first of them; without any, None."""
        alike: dict[frozenset[str], list[str | None]] = {}
        for market in self.markets or [None]:
            alike.setdefault(self.main.items.unsold_in(market), []).append(market)
        return {each[0]: each for each in alike.values()}

    def recommender(self, models: "Mapping[str, Model]") -> "Recommender":
        from models.ranking.recommender import Recommender

        return Recommender(models, self.main, self.named, self.products, self.control, self.served)


def todays_policy(project: Project, arm: str = "") -> Policy:
    config, items = (
        project.config.arms.get(arm, project.config),
        project.tables.files(ITEMS).dataset(),
    )
    publish, products = config.publish, products_of(project)
    categories: dict[str, list[str]] = {}
    if publish.max_per_category:
        ids, names = items.to_table(["item_id", "categories"]).to_pydict().values()
        categories = dict(zip(ids, names, strict=True))
        categories |= products.inherited({id_: own for id_, own in categories.items() if own})
    excluded = products.with_variants(listed_ids(config, "blocklist")).union(
        unavailable_items(project)
    )
    allowed = (
        None
        if publish.allowlist is None
        else products.with_variants(listed_ids(config, "allowlist"))
    )
    if config.items and config.items.is_complete:
        listed = frozenset(items.to_table(["item_id"])["item_id"].to_pylist())
        allowed = listed if allowed is None else allowed & listed
    restricted = items.to_table(
        ["item_id", "markets"], pc.list_value_length(pc.field("markets")) > 0
    )
    sold_in = {row["item_id"]: frozenset(row["markets"]) for row in restricted.to_pylist()}
    rules = ItemRules(
        excluded, allowed, publish.max_per_category, categories, sold_in=products.inherited(sold_in)
    )
    return Policy(publish.k, publish.exclude_seen, rules, publish.serendipity)


def markets_of(project: Project) -> tuple[str, ...]:
    """Those that the user file or the item file names."""
    if project.config.markets is None:
        return ()
    users = project.tables.files(USERS).dataset().to_table(["market"])[0]
    items = pc.list_flatten(project.tables.files(ITEMS).dataset().to_table(["markets"])[0])
    return tuple(sorted({*users.unique().to_pylist(), *items.unique().to_pylist()} - {None}))


def evaluation_policy(config: Config) -> Policy:
    """The policy that versions are measured under. Today's stock says nothing of past clicks."""
    publish = config.publish
    return Policy(config.evaluation.k, publish.exclude_seen, discovery=publish.serendipity)


def policy_fingerprint(project: Project) -> str:
    """Changes with all that decides the lists, beside the events and the release."""
    config, policy = project.config, todays_policy(project)
    items = policy.items
    allowed = None if items.allowed is None else sorted(items.allowed)
    rules = sorted(items.excluded), allowed, items.max_per_category, items.categories
    reads_items = config.describes_lists or (
        config.items and config.items.columns.parent is not None
    )
    item_rows = reads_items and project.tables.note(ITEMS).get("rows")
    reads_users = config.markets or any(each.users for each in config.every_list.values())
    user_rows = reads_users and project.tables.note(USERS).get("rows")
    more = [config.publish.list_keys(), config.markets, user_rows, config.evaluation.days]
    more += [sorted(listed_ids(each, "blocklist")) for each in config.arms.values()]
    more += [
        sorted(listed_ids(e, "allowlist")) for e in config.arms.values() if e.publish.allowlist
    ]
    return fingerprint(
        policy.k,
        policy.exclude_seen,
        policy.discovery,
        rules,
        config.lists,
        config.experiment,
        item_rows,
        *more * config.describes_lists,
    )


def listed_ids(config: Config, key: str) -> frozenset[str]:
    """A list in the config, or a file with one id a line."""
    given: list[str] | str = getattr(config.publish, key)
    if isinstance(given, list):
        return frozenset(given)
    try:
        lines = checked_text(place_of(config, given).read_bytes(), config.code_page).splitlines()
    except UnicodeError:
        raise InputError(
            f"{given}: it is not {config.code_page} text.\nSave it as UTF-8."
        ) from None
    except OSError as error:
        raise store_error(error) or InputError(
            f"{given}: cannot be read ({error.strerror or 'no such file'}).\n"
            f"Set publish.{key} to a file with one id a line, or to a list of ids."
        ) from None
    return frozenset(id_ for line in lines for id_ in (line, line.strip().strip('"')) if id_)
