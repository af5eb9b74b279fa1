"""Today's item rules, from the config and the item table."""

import pyarrow.compute as pc

from models.rules import ItemRules, ListRules
from pipeline.config import Config
from pipeline.config.loading import decoded
from pipeline.errors import InputError
from pipeline.fingerprints import fingerprint
from pipeline.project import Project
from pipeline.tables.declarations import ITEMS


def todays_rules(project: Project) -> ListRules:
    config, items = project.config, project.store.files(ITEMS).dataset()
    publish, categories = config.publish, {}
    unavailable = items.to_table(["item_id"], ~pc.field("available"))["item_id"].to_pylist()
    if publish.max_per_category:
        ids, names = items.to_table(["item_id", "categories"]).to_pydict().values()
        categories = dict(zip(ids, names, strict=True))
    barred = _ids(config, "blocklist").union(unavailable)
    allowed = None if publish.allowlist is None else _ids(config, "allowlist")
    rules = ItemRules(barred, allowed, publish.max_per_category, categories)
    return ListRules(publish.k, publish.exclude_seen, rules)


def rules_fingerprint(rules: ListRules) -> str:
    items = rules.items
    allowed = None if items.allowed is None else sorted(items.allowed)
    return fingerprint(
        rules.k,
        rules.exclude_seen,
        sorted(items.barred),
        allowed,
        items.max_per_category,
        items.categories,
    )


def _ids(config: Config, key: str) -> frozenset[str]:
    """A list in the config, or a file with one id a line."""
    given: list[str] | str = getattr(config.publish, key)
    if isinstance(given, list):
        return frozenset(given)
    try:
        lines = decoded(config.resolve(given).read_bytes()).splitlines()
    except OSError as error:
        raise InputError(
            f"{given}: cannot be read ({error.strerror}).\n"
            f"Set publish.{key} to a file with one id a line, or to a list of ids."
        ) from None
    return frozenset(id_ for line in lines for id_ in (line, line.strip().strip('"')) if id_)
