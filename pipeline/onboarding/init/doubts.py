"""Point out rows that may be no events, and ids that may mean nobody."""

from statistics import median

import pandas as pd

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.ids import describe_decimals, doubt_spellings
from pipeline.onboarding.init.layout import says
from pipeline.onboarding.init.roles import Roles, is_nobody
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.missing_ids import NO_ID


def doubt_events(draft: Draft, sample: Sample, roles: Roles, types: dict[str, str]) -> None:
    user, items = roles["user"], [roles[r] for r in ("item", "other_item") if r in roles]
    for role in ("user", "item"):
        _nobody(draft, roles, role)
        describe_decimals(draft, "events", role, roles[role])
        doubt_spellings(draft, ["events"], role, roles[role].values)
    user = roles.get("visitor", user)
    for other in (each for each in sample.named("user") if each.filled > 1.1 * user.filled):
        draft.warnings.append(f"{other.name} is filled more often than {user.name}: --user.")
    if "rating" not in roles and any(says("rated", name) for name in types):
        name = next((column.name for column in sample.named("value")), "NAME")
        draft.warnings.append(f"Every rating counts as a click. To use its value: --rating {name}.")
    counted = user.cells.index.intersection(roles["time"].cells.index)
    if "type" in roles:
        kinds = roles["type"].cells.str.strip().str.lower().map(types)
        counted = counted.intersection(kinds.index[kinds != "ignored"])
    blank = counted.difference([row for item in items for row in item.cells.index])
    if len(blank) > 0.01 * len(counted) and "visitor" not in roles:
        draft.require(" OR ".join(f"length(trim({item.in_sql})) > 0" for item in items))
        draft.warnings.append(f"{len(blank):,} rows have no {items[0].name}, and are left out.")
    doubt_status(draft, sample, "events", "cancelled", sample.named("cancelled"))
    for quantity in sample.named("quantity")[:1] if draft.get("events.undo") is None else ():
        _returns(draft, quantity, counted)
    for quantity in sample.named("quantity")[:1] if draft.get("events.undo") else ():
        draft.set("events.columns.quantity", quantity.reference, "a return may be of a part")
    is_settled = draft.get("events.undo") or any("--undo" in each for each in draft.warnings)
    if (returns := [name for name in types if says("returned", name)]) and not is_settled:
        rule = draft.quoted(f"lower({roles['type'].in_sql}) IN {_listed(returns)}")
        draft.warnings.append(f"To let {returns[0]} take its purchase back: --undo {rule}")
    if items[0].cells.str.contains("[|;]").mean() > 0.05:
        draft.warnings.append(f"If {items[0].name} holds lists: --item '{items[0].name}[]'")


def describe_filling(draft: Draft, sample: Sample, roles: Roles) -> None:
    """See whether an order's own fields stand on its first line only."""
    basket = roles.get("basket")
    for column in (roles["time"], roles["user"]) if basket and "visitor" not in roles else ():
        assert basket
        is_blank = ~basket.cells.index.isin(column.cells.index)
        bare = basket.cells.index[is_blank & basket.cells.isin(basket.beside(column)).to_numpy()]
        if len(bare) and draft.get("events.fill_within") is None:
            draft.set("events.fill_within", basket.reference, "an order's lines share blank fields")
            sparse = (
                c for c in sample.columns if c.filled < sample.rows and c not in roles.values()
            )
            if own := [c.reference for c in sparse if c.cells.index.isin(bare).any()]:
                draft.set("events.unfilled", own, "later lines have values of their own")
    bare = roles["item"].cells.index.unique()
    for role in roles.keys() & {"user", "visitor", "time", "basket"}:
        bare = bare.difference(roles[role].cells.index)
    if len(bare) > 0.05 * sample.rows and 0 not in bare:
        heads = [c for c in sample.columns if c.filled and not c.cells.index.isin(bare).any()]
        draft.set(
            "events.fill_down",
            [each.reference for each in heads],
            "blank below an order's first line",
        )
        names = ", ".join(each.name for each in heads)
        draft.found.append(f"  {len(bare):,} lines take their {names} from the line above")


def _returns(draft: Draft, quantity: Column, counted: pd.Index) -> None:
    name, sql = quantity.name, quantity.in_sql
    negative = [text for text, each in quantity.readings.items() if min(each.values()) < 0]
    rows = quantity.cells.index[quantity.cells.isin(negative)]
    seen, rule = f"{len(rows):,} rows have a {name} below 0", f"{sql} < 0"
    if len(rows) and (rows.intersection(counted).empty or name in draft.get("events.where", "")):
        advice = f"To take their purchases back instead: --undo {draft.quoted(rule)}"
        draft.warnings.append(f"{seen}, and may be left out. {advice}")
    elif len(rows):
        draft.set("events.undo", rule, "such a row takes its purchase back")
        draft.offer(f"{seen}, and undo their purchases: events.undo. To drop them", f"{sql} > 0")
    if zeros := quantity.numbers[0]:
        doubt = f"{zeros:,} rows have a {name} of 0. If they are no events"
        draft.offer(doubt, f"{sql} IS NULL OR {sql} <> 0")


def doubt_status(
    draft: Draft, sample: Sample, section: str, words: str, flags: list[Column]
) -> None:
    """Offer a filter for each status or flag that takes rows back. One in the filter is settled."""
    shown = sample.named("shown") if section == "items" else []
    for column in (*sample.named("status"), *flags, *shown):
        noes = [value for value in column.values if says("false_or_zero", value) or value == "-1"]
        out = noes if column in shown else [v for v in column.values if says(words, v)]
        name, said, test = column.in_sql, f"is {' or '.join(out)}", f"NOT IN {_listed(out)}"
        if column in flags:  # its values may be times
            out, said = [value for value in column.values if value not in noes], "is set"
            test = f"IN {_listed(noes)}" if noes else ""
        tests = ["IS NULL"] * (column.filled < sample.rows or not test) + [test] * bool(test)
        if out and column.name not in draft.get(f"{section}.where", ""):
            doubt = f"{column.name} {said} in {column.cells.isin(out).sum():,} rows, which count"
            condition = " OR ".join(f"{name} {each}" for each in tests)
            draft.offer(f"{doubt}. To leave them out", condition, section)


def _listed(values: list[str]) -> str:
    return f"({', '.join(map(repr, values))})"


def _nobody(draft: Draft, roles: Roles, role: str) -> None:
    column = roles[role]
    usual = median(column.values.values() or [0])
    for value, count in column.values.most_common(1000):
        # A 0 is a real id, unless it has outgrown the others.
        is_common = count > 1.5 * usual or not any(map(str.isdigit, value))
        is_anonymous = role == "user" and value in NO_ID
        if not is_nobody(value) or not is_common or is_anonymous:
            continue
        if role == "user" and _is_logged_out(value, roles) and "events.nulls" not in draft.given:
            draft.set("events.nulls", [*draft.get("events.nulls", []), value], "these are blank")
            draft.found.append(f"  the user {value} is read as a visitor who has not logged in")
        else:
            share = f"{count:,} of {len(column.cells):,} rows ({count / len(column.cells):.0%})"
            doubt = f"The {role} {value} holds {share}. If it is no real {role}"
            draft.offer(doubt, f"{column.in_sql} <> {value!r}")


def _is_logged_out(user: str, roles: Roles) -> bool:
    """Whether many visitors have this user. `nulls` reaches every column, so no other may."""
    if "visitor" not in roles or any(user in c.values for r, c in roles.items() if r != "user"):
        return False
    rows = roles["user"].cells.index[roles["user"].cells == user]
    visitors = roles["visitor"].cells
    return bool(visitors[visitors.index.isin(rows)].nunique() > 3)
