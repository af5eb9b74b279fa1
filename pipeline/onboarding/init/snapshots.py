"""Guess the id, title and feature columns of an item or a user file."""

import re

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.events import NAMES
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.free_form_dates import readings
from pipeline.sources.snapshots import NO, YES

TITLES = ("title", "name", "productname", "itemname", "description")
AVAILABLE = (
    "available",
    "isavailable",
    "instock",
    "availability",
    "isopen",
    "active",
    "isactive",
    "stock",
)
CATEGORIES = (
    "category",
    "categories",
    "genres",
    "genre",
    "maincategory",
    "department",
    "producttype",
    "tags",
)
PARENTS = ("parent", "parentsku", "parentid", "parentasin", "itemgroupid", "mastersku", "styleid")
# Numbers that measure nothing, and what a model should not store of a person.
NO_FEATURE = re.compile(
    r"(?i)(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))(id|zip|postal|postcode|phone|ean|upc|isbn|url|name|email|address)"
)
MAX_FEATURES = 32


def describe_items(draft: Draft, sample: Sample, ids: set[str]) -> None:
    key = _id_column(draft, sample, "items", "item", ids)
    rest = [column for column in sample.columns if column is not key and column.values]
    wordy = (column for column in rest if _is_distinct(column) and _is_wordy(column))
    piped = (column for column in rest if any("|" in value for value in column.examples))
    available = sample.named(AVAILABLE)
    roles = {
        "title": sample.named(TITLES) or next(wordy, None),
        "available": available if available and _says_yes_or_no(available) else None,
        "category": sample.named(CATEGORIES) or next(piped, None),
        "parent": sample.named(PARENTS),
    }
    for role, column in roles.items():
        if column and column is not key:
            chosen = draft.set(f"items.columns.{role}", column.reference)
            draft.found.append(f"  {role:10}{chosen}")
    category = roles["category"]
    listed = [v for v in category.examples if not v.startswith("[")] if category else []
    with_commas = sum("," in value for value in listed)
    if 4 * with_commas > len(listed) and not any("|" in value for value in listed):
        draft.set("items.list_separator", ",", "between the categories in one cell")
    others = [c for c in rest if all(c is not taken for taken in roles.values())]
    features = [category] if category else []
    _features(draft, "items", features + [column for column in others if _is_feature(column)])


def describe_users(draft: Draft, sample: Sample, ids: set[str]) -> None:
    key = _id_column(draft, sample, "users", "user", ids)
    _features(draft, "users", [c for c in sample.columns if c is not key and _is_feature(c)])


def _id_column(draft: Draft, sample: Sample, section: str, role: str, ids: set[str]) -> Column:
    """Choose as the id the column that shares most values with the events."""
    draft.found.append(sample.describe())
    key, named = f"{section}.columns.{role}", sample.named([*NAMES[role].split(), "id"])
    column = max(sample.columns, key=lambda c: (len(ids.intersection(c.values)), c is named))
    if key in draft.given:
        column = sample.referred_to(draft.given[key], key)
    elif ids.isdisjoint(column.values) and column is not named:
        draft.errors.append(
            f"Cannot tell which column of {sample.label} holds the {role}. "
            f"Name it with --set {key}=NAME."
        )
    draft.set(key, column.reference)
    if not sample.layout.header:
        draft.set(f"{section}.header", False)
    shared = len(ids.intersection(column.values))
    draft.found.append(
        f"  {role:10}{column.reference!s:13}has {shared:,} of the events' {len(ids):,} {role}s"
    )
    if sample.is_whole and 2 * shared < len(ids):
        draft.warnings.append(
            f"Most {role}s of the events are not in {sample.label}. Ids are matched byte for byte."
        )
    return column


def _features(draft: Draft, section: str, columns: list[Column]) -> None:
    references = [column.reference for column in columns[:MAX_FEATURES]]
    chosen = draft.set(f"{section}.features", references, "numbers and categories to learn from")
    draft.found.append(f"  features  {', '.join(map(str, chosen)) or 'none'}")


def _is_distinct(column: Column) -> bool:
    return 2 * len(column.values) > column.values.total()


def _is_wordy(column: Column) -> bool:
    return 2 * sum(" " in value for value in column.examples) > len(column.examples)


def _says_yes_or_no(column: Column) -> bool:
    return column.is_numeric or all(v.strip().lower() in YES + NO for v in column.values)


def _is_feature(column: Column) -> bool:
    examples = column.examples
    is_dated = any(any(readings(value)) for value in examples[:5])
    if len(column.values) < 2 or NO_FEATURE.search(column.name) or is_dated:
        return False
    all_numbers = column.numbers.total() == column.values.total()
    is_opaque = any(value.startswith(("{", "http")) for value in examples)
    return all_numbers or not (_is_distinct(column) or column.is_numeric or is_opaque)
