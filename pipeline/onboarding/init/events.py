"""Guess the role of each column of an event log."""

import re

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.onboarding.init.values import (
    describe_returns,
    describe_scale,
    describe_times,
    describe_types,
    is_time,
    meaning_of,
    top_of,
)

# Folded, the likeliest first.
NAMES = {
    "user": "userid user customerid reviewerid visitorid clientid memberid accountid shopperid "
    "buyerid uid customer customerno customernumber visitor client member username kunde "
    "kundennummer email",
    "item": "itemid item productid movieid businessid parentasin asin sku stockcode articleid "
    "bookid isbn productcode itemcode product article movie variantid contentid trackid iid "
    "artikel artikelnummer",
    "time": "timestamp eventtime time unixreviewtime datetime ts invoicedate orderdate createdat "
    "occurredat eventdate date day datum zeit",
    "rating": "rating stars overall score bewertung clicked click liked label",
    "type": "eventtype event action eventname behaviortype behavior interaction interactiontype "
    "type",
    "id": "eventid reviewid",
}
CLOCK = r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?"
AMAZON_USER, AMAZON_ITEM = r"A[0-9A-Z]{9,27}", r"[0-9B][0-9A-Z]{9}"


def describe_events(draft: Draft, sample: Sample) -> dict[str, set[str]]:
    """Add the events' settings to the draft. Returns the ids of the users and of the items."""
    draft.found.append(sample.describe())
    roles = _roles(draft, sample)
    for role, column in roles.items():
        example, distinct = next(iter(column.values), "")[:40], len(column.values)
        draft.set(f"events.columns.{role}", column.reference, f"such as {example}")
        draft.found.append(f"  {role:7}{column.reference!s:16}{distinct:,} distinct values")
    names = ", ".join(sample.layout.columns)[:500]
    if not sample.layout.header:
        names = f"0 to {len(sample.columns) - 1}"
        draft.set("events.header", False)
    for role in ("user", "item", "time"):
        if role not in roles:
            draft.errors.append(
                f"Cannot tell which column holds the {role} (found: {names}). "
                f"Name it with --{role}."
            )
    if len(sample.sheets) > 1:
        sheets = draft.set("events.sheet", sample.sheets, "they have the same columns")
        draft.warnings.append(f"All of these sheets are read: {sheets}. Choose with --sheet.")
    if "time" in roles:
        describe_times(draft, roles["time"])
    if "user" in roles and (anonymous := sample.rows - roles["user"].values.total()):
        draft.found.append(f"  {anonymous:,} rows have no user; they are counted apart")
    if "type" in roles:
        describe_types(draft, roles["type"])
    if "rating" in roles:
        describe_scale(draft, roles["rating"], sample.is_whole)
    elif "type" not in roles:
        draft.found.append("  no rating and no event type: every event is a click")
    describe_returns(draft, sample)
    draft.set("publish.k", 10, "items in each list")
    draft.set("publish.exclude_seen", True, "false where people buy the same things again")
    return {role: set(roles[role].values) for role in ("user", "item") if role in roles}


def _roles(draft: Draft, sample: Sample) -> dict[str, Column]:
    roles: dict[str, Column] = {}
    for role in (*NAMES, "clock", "order"):
        given = draft.given.get(f"events.columns.{role}", "")
        if given not in ("", None):
            roles[role] = sample.referred_to(given, f"--{role}")
    for role, names in NAMES.items():
        if f"events.columns.{role}" not in draft.given:
            named = (c for name in names.split() for c in sample.columns if c.is_called(name))
            taken = roles.values()
            fitting = [c for c in named if c not in taken and _may_be(role, c, sample.rows)]
            roles |= {role: fitting[0]} if fitting else {}
    free = [column for column in sample.columns if column not in roles.values() and column.values]
    times = [] if "time" in roles else [column for column in free if is_time(column)]
    if times and (len(times) == 1 or not sample.layout.header):
        roles["time"] = times[-1]
        free.remove(times[-1])
    if "time" not in roles and (named_time := sample.named(NAMES["time"].split())):
        roles["time"] = named_time
    if "time" in roles and not any(":" in value for value in roles["time"].examples):
        for clock in [column for column in free if _all_match(column, CLOCK)][:1]:
            roles.setdefault("clock", clock)
            free.remove(clock)
    if not sample.layout.header:
        _by_position(draft, roles, free)
    return {role: roles[role] for role in (*NAMES, "clock", "order") if role in roles}


def _by_position(draft: Draft, roles: dict[str, Column], free: list[Column]) -> None:
    if not {"user", "item"} & set(roles) and len(free) >= 2:
        first, second, *free = free
        swapped = _all_match(first, AMAZON_ITEM) and _all_match(second, AMAZON_USER)
        roles["user"], roles["item"] = (second, first) if swapped else (first, second)
        if not _all_match(roles["user"], AMAZON_USER):
            draft.warnings.append(
                "With no header, the first id is taken for the user and the second for the item: "
                "--user, --item."
            )
    if "events.columns.rating" not in draft.given:
        for column in free:
            if column.is_numeric and top_of(column) in (1, 5, 10):
                roles.setdefault("rating", column)


def _all_match(column: Column, pattern: str) -> bool:
    return all(re.fullmatch(pattern, value) for value in column.examples)


def _may_be(role: str, column: Column, rows: int) -> bool:
    if role == "id":
        return len(column.values) == rows
    if role == "type":
        return len(column.values) <= 50 and any(map(meaning_of, column.values))
    if role == "rating":
        return 2 * column.numbers.total() > column.values.total()
    return is_time(column) if role == "time" else bool(column.values)
