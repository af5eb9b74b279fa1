"""Today's policy for lists: K, the item rules and serendipity, from the config and item table."""

import pyarrow.compute as pc

from models.ranking.rules import ItemRules, Policy
from pipeline.config import Config
from pipeline.config.loading import decoded
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import ITEMS


def todays_policy(project: Project) -> Policy:
    config, items = project.config, project.tables.files(ITEMS).dataset()
    publish, categories = config.publish, {}
    unavailable = items.to_table(["item_id"], ~pc.field("available"))["item_id"].to_pylist()
    if publish.max_per_category:
        ids, names = items.to_table(["item_id", "categories"]).to_pydict().values()
        categories = dict(zip(ids, names, strict=True))
    excluded = _ids(config, "blocklist").union(unavailable)
    allowed = None if publish.allowlist is None else _ids(config, "allowlist")
    rules = ItemRules(excluded, allowed, publish.max_per_category, categories)
    return Policy(publish.k, publish.exclude_seen, rules, publish.serendipity)


def evaluation_policy(config: Config) -> Policy:
    """The policy that versions are measured under. Today's stock says nothing of past clicks."""
    publish = config.publish
    return Policy(config.evaluation.k, publish.exclude_seen, serendipity=publish.serendipity)


def policy_fingerprint(policy: Policy) -> str:
    items = policy.items
    allowed = None if items.allowed is None else sorted(items.allowed)
    rules = sorted(items.excluded), allowed, items.max_per_category, items.categories
    serendipity = [policy.serendipity] if policy.serendipity else []  # format 1 had none
    return fingerprint(policy.k, policy.exclude_seen, *rules, *serendipity)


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
