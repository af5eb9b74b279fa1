"""Point out rows that may be no events, and ids that may mean nobody or be spelled two ways."""

import re
from collections.abc import Iterable
from statistics import median

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.events import Roles
from pipeline.onboarding.init.layout import says
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.reading import SURPLUS


def doubt_events(draft: Draft, sample: Sample, roles: Roles, types: dict[str, str]) -> None:
    user, items = roles["user"], [roles[r] for r in ("item", "other_item") if r in roles]
    for role in ("user", "item"):
        _nobody(draft, roles[role], role)
        doubt_spellings(draft, ["events"], role, roles[role].values)
    for other in sample.named("user"):
        if other.filled > 1.1 * user.filled and len(other.values) > 1:
            draft.warnings.append(
                f"{other.name} names more rows' user than {user.name} does: --user."
            )
    for value in sample.named("value")[:1] if "rating" not in roles and "type" in roles else ():
        if any(says("rated", name) for name in types):
            draft.warnings.append(
                f"Every rating counts as a click. To use them: --rating {value.name}."
            )
    counted = user.cells.index
    if "type" in roles:
        kinds = roles["type"].cells.str.strip().str.lower().map(types)
        counted = counted.intersection(kinds.index[kinds != "ignored"])
    blank = counted.difference([row for item in items for row in item.cells.index])
    if len(blank) > 0.01 * len(counted):
        draft.require(" OR ".join(f"{item.in_sql} IS NOT NULL" for item in items))
        draft.warnings.append(f"{len(blank):,} rows have no {items[0].name}, and are left out.")
    doubt_status(draft, sample, "events", "cancelled", "cancelled")
    for quantity in sample.named("quantity")[:1] if "events.undo" not in draft.given else ():
        returns = quantity.cells[quantity.cells.str.match(r"'?[-\u2212]\d*[.,]?0*[1-9]")]
        rule, name = f"{quantity.in_sql} < 0", quantity.name
        if len(returns) and returns.index.intersection(counted).empty and "type" in roles:
            draft.warnings.append(
                f"{len(returns):,} rows with a {name} below 0 are left out, and their purchases "
                f"stay. To take those back: --undo {draft.quoted(rule)}."
            )
        elif len(returns) and "events.where" in draft.given and name in draft.given["events.where"]:
            draft.set("events.undo", rule, "instead of the filter on it", active=False)
        elif len(returns):
            draft.set("events.undo", rule, "such a row takes its purchase back")
            draft.warnings.append(
                f"{len(returns):,} rows have a {name} below 0, and are taken for returns "
                f"(events.undo: {rule}). To drop them instead and keep their purchases: "
                f"--where {draft.quoted(f'{quantity.in_sql} > 0')}."
            )
        if zeros := quantity.numbers[0]:
            draft.offer(
                f"{zeros:,} rows have a {name} of 0. If they are no events",
                f"nvl({quantity.in_sql} <> 0, true)",
            )


def doubt_status(draft: Draft, sample: Sample, section: str, words: str, flags: str) -> None:
    """Offer a filter for each status or flag that takes rows back. One in the filter is settled."""
    judges = [(c, lambda value: says(words, value)) for c in sample.named("status")]
    judges += [(c, lambda value: not says("false_or_zero", value)) for c in sample.named(flags)]
    if section == "items":
        judges += [
            (c, lambda v: says("false_or_zero", v) or v == "-1") for c in sample.named("shown")
        ]
    for column, is_out in judges:
        values = [value for value in column.values if is_out(value)]
        if values and column.name not in draft.get(f"{section}.where", ""):
            count, name = sum(column.values[value] for value in values), column.in_sql
            if len(values) > 10 or re.search(r"[^\w .-]", "".join(values)):  # such as times
                said, rest = "is set", [value for value in column.values if not is_out(value)]
                condition = f"{name} IS NULL" + f" OR {name} IN {_listed(rest)}" * bool(rest)
            else:
                said, blanks = f"is {' or '.join(values)}", column.filled < sample.rows
                condition = f"{name} IS NULL OR " * blanks + f"{name} NOT IN {_listed(values)}"
            draft.offer(
                f"{column.name} {said} in {count:,} rows, and they count. To leave them out",
                condition,
                section,
            )


def _listed(values: list[str]) -> str:
    return f"({', '.join(map(repr, values))})"


def _nobody(draft: Draft, column: Column, role: str) -> None:
    usual = median(column.values.values()) if column.values else 0
    for value, count in column.values.most_common(1000):
        is_number = value.strip("-0123456789.") == ""  # 0 is a real id unless it is overgrown
        is_odd = says("nobody", value) or value == "-1"
        if (
            is_odd
            and value.isascii()
            and "'" not in value
            and (count > 1.5 * usual or not is_number)
            and column.name not in draft.get("events.where", "")
        ):
            share = f"{count:,} of {len(column.cells):,} rows ({count / len(column.cells):.0%})"
            blanks = f"{column.in_sql} IS NULL OR " * (role == "item")
            draft.offer(
                f"The {role} {value} holds {share}. If it stands for {'guests' if role == 'user' else 'no item'}",
                f"{blanks}{column.in_sql} <> {value!r}",
            )


def doubt_spellings(draft: Draft, sections: list[str], role: str, ids: Iterable[str]) -> None:
    """Name each normalisation under which some of these ids are one."""
    distinct, steps, example = set(ids), [], ""
    for step in (*SURPLUS, "lower"):
        forms = {
            id_: re.sub(SURPLUS[step], "", id_) if step in SURPLUS else id_.lower()
            for id_ in distinct
        }
        twins = sorted(id_ for id_, form in forms.items() if form != id_ and form in distinct)
        if twins and step not in draft.given.get(f"{sections[-1]}.normalise.{role}", []):
            steps, example = [*steps, step], f'"{twins[0]}" and "{forms[twins[0]]}"'
    flags = " ".join(f"--set '{name}.normalise.{role}=[{', '.join(steps)}]'" for name in sections)
    if steps:
        draft.warnings.append(f"{example} count as two {role}s. If they are one: {flags}.")
