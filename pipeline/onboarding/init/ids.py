"""Settle how ids are spelled, and point out users who are not quite persons."""

import re
from collections.abc import Iterable
from functools import partial

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.roles import Roles
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.normalisation import SURPLUS, normalised_id

MIN_ORDERS = 10


def whole(id_: str) -> str:
    return normalised_id(id_, ["decimals"])


def describe_decimals(draft: Draft, section: str, role: str, column: Column) -> None:
    """pandas writes 14180 as 14180.0 once its column has a gap."""
    dotted = [value for value in column.values if re.fullmatch(r"\d+\.\d+", value)]
    key = f"{section}.normalise.{role}"
    is_free = not {key, f"{section}.normalise"} & draft.given.keys() and not draft.keeps_ids
    if dotted and all(value.endswith(".0") for value in dotted) and is_free:
        draft.set(key, ["decimals"], f"{dotted[0]} is {whole(dotted[0])}")
        draft.found.append(f"  the {role} {dotted[0]} is read as {whole(dotted[0])}, and so on")


def doubt_spellings(draft: Draft, sections: list[str], role: str, ids: Iterable[str]) -> None:
    """Name each further normalisation under which some of these ids are one."""
    distinct, steps, example = set(ids), list[str](), ""
    settled = draft.get(f"{sections[-1]}.normalise.{role}", [])
    for step in (*SURPLUS, "lower"):
        change = partial(normalised_id, steps=[step])
        forms = dict(zip(distinct, map(change, distinct), strict=True))
        twins = sorted(id_ for id_, form in forms.items() if form != id_ and form in distinct)
        if twins and step not in settled:
            steps, example = [*steps, step], f'"{twins[0]}" and "{forms[twins[0]]}"'
    listed = ", ".join([*settled, *steps])
    flags = " ".join(f"--set '{name}.normalise.{role}=[{listed}]'" for name in sections)
    if steps:
        draft.warnings.append(f"{example} count as two {role}s. If they are one: {flags}.")


def describe_persons(draft: Draft, sample: Sample, roles: Roles, users: Sample | None) -> set[str]:
    """Look for the persons behind ids that are new with each order. Returns the users' ids."""
    user = roles["user"]
    if user in sample.named("name"):
        draft.warnings.append(f"{user.name} is a name, so namesakes count as one user: --user.")
    if "basket" not in roles or not _orders_once(user, roles["basket"]):
        return set(user.values)
    seen = f"No {user.name} has a second order"
    keys = [each for each in users.columns if each.is_called(user.name)] if users else []
    persons = [c for c in users.named("user") if c not in users.named("name")] if users else []
    for person in persons if keys else ():
        if len(person.values) < len(person.cells):
            draft.set("events.customers.path", draft.get("users.path"), "who each buyer really is")
            for key in ("members", "encoding"):
                if value := draft.get(f"users.{key}"):
                    draft.set(f"events.customers.{key}", value)
            draft.set("events.customers.columns.user", keys[0].reference)
            draft.set("events.customers.columns.person", person.reference)
            draft.found.append(f"  {seen}, and {person.name} repeats: that is the user")
            return set(person.values)
    others = [each.name for each in sample.named("user") if not _orders_once(each, roles["basket"])]
    advice = f"{others[0]} repeats: --user" if others else "If a file says who they are: --users"
    draft.warnings.append(f"{seen}, so nobody has a history. {advice}.")
    return set(user.values)


def _orders_once(user: Column, basket: Column) -> bool:
    rows = user.cells.to_frame("user").join(basket.cells.rename("basket"), how="inner")
    orders = rows.groupby("user")["basket"].nunique()
    return len(orders) >= MIN_ORDERS and orders.max() == 1
