"""Guess the role of each column of an event log, by its name and by its values."""

import re
from itertools import takewhile

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.layout import says
from pipeline.onboarding.init.sample import Column, Sample, joined
from pipeline.onboarding.init.values import is_day_number, is_time, meaning_of, same_days, top_of

Roles = dict[str, Column]
GUESSED = ("user", "item", "time", "type", "rating", "id", "basket")
ROLES = (*GUESSED, "clock", "order", "other_item", "visitor")
CLOCK = r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?"
AMAZON_USER, AMAZON_ITEM = r"A[0-9A-Z]{9,27}", r"[0-9B][0-9A-Z]{9}"


def find_roles(draft: Draft, sample: Sample) -> Roles:
    """Add the columns to the draft. Where there are only visitors, they are the users too."""
    roles = _roles(draft, sample)
    for role, column in roles.items():
        if isinstance(draft.given.get(key := f"events.columns.{role}"), str):
            del draft.given[key]  # its name may have been a list's
        draft.set(key, column.reference, f"such as {next(iter(column.values), '')[:40]}")
        draft.found.append(
            f"  {role:7} {column.reference!s:15} {len(column.values):,} distinct values"
        )
    roles = (
        roles | {"user": roles["visitor"]} if "visitor" in roles and "user" not in roles else roles
    )
    names = ", ".join(column.name for column in sample.columns)[:500]
    for role in (each for each in ("user", "item", "time") if each not in roles):
        found = names if sample.has_header else f"0 to {len(sample.columns) - 1}"
        draft.errors.append(
            f"Cannot tell which column holds the {role} (found: {found}). Name it with --{role}."
        )
    return roles


def _roles(draft: Draft, sample: Sample) -> Roles:
    given = {r: draft.given[key] for r in ROLES if (key := f"events.columns.{r}") in draft.given}
    roles = {r: sample.referred_to(c, f"--{r}") for r, c in given.items() if c is not None}
    if "visitor" not in given:
        roles |= _visitor_and_user(sample, roles.get("user"), is_alone=not draft.source)
    settled = {*given, *(["user"] if "visitor" in roles else [])}
    for role in (each for each in GUESSED if each not in settled):
        named = sample.named(role) + (_ratings_by_type(sample, roles) if role == "rating" else [])
        fitting = [c for c in named if c not in roles.values() and _may_be(role, c, roles, sample)]
        roles |= (
            {role: _best(role, fitting) if role in GUESSED[:3] else fitting[0]} if fitting else {}
        )
    if "type" not in (*roles, *given):
        roles |= _coded_type(draft, sample)
    if "time" not in roles and (parts := _date_parts(sample)):
        roles["time"] = joined(parts)
    free = [column for column in sample.columns if column not in roles.values() and column.filled]
    times = [] if "time" in roles else [column for column in free if is_time(column)]
    if times and (len(times) == 1 or not sample.has_header):
        roles["time"] = free.pop(free.index(times[-1]))
    if "time" not in roles and sample.named("time"):  # ingest says what is wrong with it
        roles["time"] = sample.named("time")[0]
    if "time" in roles and "clock" not in given and not _has_clock(roles["time"]):
        for clock in [column for column in free if _all_match(column, CLOCK)][:1]:
            roles["clock"] = free.pop(free.index(clock))
    if "item" in roles and "item" not in given and _holds_lists(roles["item"]):
        roles["item"] = roles["item"].split()
    if item := roles.get("item"):  # such as a view's product, beside an order's list of them
        for twin in (c for c in sample.named("item") if c in free and "other_item" not in given):
            if (
                twin.is_called(item.name.rpartition(".")[2])
                and 2 * len(twin.beside(item)) < twin.filled
            ):
                pair = sorted((item, twin), key=lambda column: -column.name.count("."))
                roles["item"], roles["other_item"] = pair
                break
    if not sample.has_header:
        _by_position(draft, roles, free)
    return {role: roles[role] for role in ROLES if role in roles}


def _visitor_and_user(sample: Sample, user: Column | None, is_alone: bool) -> Roles:
    """A device that most users share, such as a till, is no visitor."""
    visitors = [column for column in sample.named("visitor") if column is not user]
    users = [user] if user else [c for c in sample.named("user") if c not in visitors]
    if not (visitors and users):
        # A cookie is no customer, if another source has those. A client may well be one.
        cookies = [] if is_alone else [c for c in visitors if not c.is_called("client id")]
        return {"visitor": cookies[0]} if cookies else {}
    pairs = visitors[0].cells.to_frame("visitor").join(users[0].cells.rename("user"), how="inner")
    pairs = pairs[~pairs["user"].isin([each for each in users[0].values if is_nobody(each)])]
    if visitors[0].is_called("client id") and not user and len(pairs) > 0.9 * sample.rows:
        return {}  # a tracker's clients are often unknown, and a shop's own are not
    is_shared = pairs.groupby("visitor")["user"].nunique() > 1
    return {} if is_shared.mean() > 0.5 else {"user": users[0], "visitor": visitors[0]}


def is_nobody(id_: str) -> bool:
    """Whether an id often stands for nobody or nothing, as `guest` and 0 do."""
    return says("nobody", id_) or id_ in ("-1", "-1.0")


def _coded_type(draft: Draft, sample: Sample) -> Roles:
    """A column of types that only the user can explain: take it if they have, and else ask."""
    for column in (each for each in sample.named("type") if 1 < len(each.values) <= 200):
        names = sorted({value.strip().lower() for value in column.values})
        if draft.given.get("clicks.types", {}).keys() & names:
            return {"type": column}
        draft.warnings.append(
            f"Cannot tell what the values of {column.name} mean ({', '.join(names[:10])}), so "
            f"every row is a click. If they are types of event: --type {draft.quoted(column.name)}"
            f", and for each, --means {draft.quoted(f'{names[0]}=click')}, non_click or ignored."
        )
        break
    return {}


def _date_parts(sample: Sample) -> list[Column]:
    """The year, month and day, and the hour and minute as far as they are there."""
    found = (sample.named(part) for part in ("year", "month", "day", "hour", "minute"))
    parts = [columns[0] for columns in takewhile(bool, found)]
    return parts if len(parts) >= 3 else []


def _best(role: str, fitting: list[Column]) -> Column:
    """The likeliest by name, unless it is mostly blank, never varies, or never repeats."""
    least = max(column.filled for column in fitting) * (0.95 if role == "time" else 0.5)
    full = sorted((c for c in fitting if c.filled > least), key=lambda c: len(c.values) == 1)
    if role == "time":  # a date loses to a time of the same day
        exact = (c for c in full if _has_clock(c) and (c is full[0] or same_days(full[0], c)))
        return next(exact, full[0])
    return next((c for c in full if 1 < len(c.values) < len(c.cells)), full[0])


def _holds_lists(column: Column) -> bool:
    marks = r"[|;,]" if column.name.lower().endswith("s") else r"^\{.*\}$"
    return not column.name.endswith("[]") and bool(column.cells.str.contains(marks).any())


def _may_be(role: str, column: Column, roles: Roles, sample: Sample) -> bool:
    if role == "id":
        return len(column.values) == len(column.cells) == sample.rows
    if role == "type":
        return len(column.values) <= 200 and any(meaning_of(v, sample) for v in column.values)
    if role == "rating":
        is_there = "type" in roles or 2 * column.filled > sample.rows
        return is_there and 2 * column.numbers.total() > len(column.cells)
    if role == "basket":  # an order is one user's
        users = roles["user"].cells if "user" in roles else column.cells
        counts = users.to_frame("user").join(column.cells.rename("basket")).groupby("basket")
        return bool((counts["user"].nunique() == 1).mean() > 0.9)
    return role != "time" or is_time(column) or is_day_number(column)


def _ratings_by_type(sample: Sample, roles: Roles) -> list[Column]:
    values = sample.named("value") if "type" in roles else []
    return [c for c in values if all(says("rated", t) for t in roles["type"].beside(c).unique())]


def _has_clock(column: Column) -> bool:
    if column.is_numeric:
        return any(number > 10**8 and number % 86_400 for number in column.numbers)
    return any(re.search(r"(?<![\d:+-])(?!00:00)\d\d?:\d\d", each) for each in column.examples)


def _by_position(draft: Draft, roles: Roles, free: list[Column]) -> None:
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
