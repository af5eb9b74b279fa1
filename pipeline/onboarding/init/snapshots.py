"""Guess the id, title and feature columns of an item or a user file."""

import re

from pipeline.ingestion.snapshots import AROUND_COUNT, AROUND_WORD, NO, YES
from pipeline.onboarding.init.doubts import doubt_status
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.ids import describe_decimals, doubt_spellings, whole
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.free_form_dates import readings
from pipeline.sources.numbers import number_readings

# Numbers that measure nothing, and what a model should not store of a person.
NO_FEATURE = re.compile(
    r"(?i)(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))(id|zip|postal|postcode|phone|ean|upc|isbn|url|name|email|address|image|link)"
)
MAX_FEATURES = 32


def describe_items(draft: Draft, sample: Sample, ids: set[str]) -> None:
    key = _id_column(draft, sample, "items", "item", ids)
    rest = [column for column in sample.columns if column is not key and column.filled]
    wordy = [column for column in rest if _is_distinct(column) and _is_wordy(column)]
    piped = [column for column in rest if any("|" in value for value in column.examples)]
    # Lines of orders say how many were bought, and nothing else that is the item's own.
    is_lines = bool(sample.named("basket")) and len(key.values) < len(key.cells)
    stock = [] if is_lines else sample.named("available")
    candidates = {
        "title": sample.named("title") + wordy * ("title" not in sample.layout.columns),
        "description": sample.named("description"),
        "available": list(filter(_says_yes_or_no, stock)),
        "category": sample.named("category") + piped,
        "parent": sample.named("parent"),
    }
    roles: dict[str, Column] = {}
    for role, columns in candidates.items():
        for column in [
            c for c in columns if c not in roles.values() and (c is not key or role == "title")
        ][:1]:
            roles[role] = column
            draft.found.append(f"  {role:12}{draft.set(f'items.columns.{role}', column.reference)}")
    if stock and draft.get("items.columns.available") is None:
        draft.warnings.append(
            f"Cannot read {stock[0].name} as stock, so all items are available: items.where."
        )
    if {"parent", "title"} <= roles.keys() and len(key.beside(roles["title"])) < key.filled:
        draft.set("items.fill_within", roles["parent"].reference, "variants share blank fields")
    doubt_status(draft, sample, "items", "withdrawn", sample.named("hidden"))
    category = roles.get("category")
    listed = [v for v in category.examples if not v.startswith("[")] if category else []
    with_commas = sum("," in value for value in listed)
    if 4 * with_commas > len(listed) and not any("|" in value for value in listed):
        draft.set("items.list_separator", ",", "between the categories in one cell")
    # What changes each night would call for a new training each time.
    taken = [*roles.values(), *stock, *sample.named("status"), *sample.named("shown")]
    where = draft.get("items.where", "")
    others = [c for c in rest if c not in taken and c.in_sql not in where and _is_feature(c)]
    others = [] if is_lines else others
    _features(draft, "items", [category, *others] if category else others)


def describe_users(draft: Draft, sample: Sample, ids: set[str]) -> None:
    key = _id_column(draft, sample, "users", "user", ids)
    _features(draft, "users", [c for c in sample.columns if c is not key and _is_feature(c)])


def _id_column(draft: Draft, sample: Sample, section: str, role: str, ids: set[str]) -> Column:
    """Choose as the id the column that shares most values with the events."""
    key = f"{section}.columns.{role}"
    named = next(iter(sample.named(role) + [c for c in sample.columns if c.is_called("id")]), None)
    ids = set(map(whole, ids))
    shares = {each: len(ids.intersection(map(whole, each.values))) for each in sample.columns}
    column = max(sample.columns, key=lambda each: (shares[each], each is named))
    if key in draft.given:
        column = sample.referred_to(draft.given[key], key)
    elif not shares[column] and column is not named:
        draft.errors.append(
            f"Cannot tell which column of {sample.label} holds the {role}. "
            f"Name it with --set {key}=NAME."
        )
    draft.set(key, column.reference)
    describe_decimals(draft, section, role, column)
    shared = len(ids.intersection(map(whole, column.values)))
    draft.found.append(
        f"  {role:12}{column.reference!s:12} has {shared:,} of the events' {len(ids):,} {role}s"
    )
    if shared < len(ids):
        doubt_spellings(draft, ["events", section], role, ids.symmetric_difference(column.values))
    return column


def _features(draft: Draft, section: str, columns: list[Column]) -> None:
    references = [column.reference for column in columns[:MAX_FEATURES]]
    chosen = draft.set(f"{section}.features", references, "numbers and categories to learn from")
    draft.found.append(f"  features  {', '.join(map(str, chosen)) or 'none'}")


def _is_distinct(column: Column) -> bool:
    return 2 * len(column.values) > len(column.cells)


def _is_wordy(column: Column) -> bool:
    return 2 * sum(" " in value for value in column.examples) > len(column.examples)


def _says_yes_or_no(column: Column) -> bool:
    counts = (re.sub(AROUND_COUNT, "", value).strip("' ") for value in column.values)
    words = (re.sub(AROUND_WORD, "", value.lower()) for value in column.values)
    return all(w in YES + NO or number_readings(c) for w, c in zip(words, counts, strict=True))


def _is_feature(column: Column) -> bool:
    examples = column.examples
    is_dated = any(any(readings(value)) for value in examples[:5])
    if len(column.values) < 2 or NO_FEATURE.search(column.name) or is_dated:
        return False
    all_numbers = column.numbers.total() == column.values.total()
    is_opaque = any(value.startswith(("{", "http")) for value in examples)
    return all_numbers or not (_is_distinct(column) or column.is_numeric or is_opaque)
