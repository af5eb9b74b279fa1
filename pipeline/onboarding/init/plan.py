"""Decide which of a folder's tables are sources of events, and what joins to what."""

import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pipeline.errors import InputError
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.folder import Table, location_of

Keys = dict[str, Any]


class Plan(NamedTuple):
    # By name, the keys under `events`. With no path, the source is the whole folder.
    sources: dict[str, Keys]
    snapshots: dict[str, Keys]  # by section


def plan_of(draft: Draft, tables: list[Table]) -> Plan:
    """Sections that the user has named are not looked for."""

    def keys_of(table: Table, prefix: str = "") -> Keys:
        path, members = location_of(table, tables)
        return {f"{prefix}path": path} | ({f"{prefix}members": members} if members else {})

    def of_kind(kind: str) -> list[Table]:
        return [each for each in tables if each.kind == kind]

    if len(tables) < 2 or "events.orders.path" in draft.given:
        return Plan({"events": {}}, {})
    used, sources, snapshots = list[Table](), dict[str, Keys](), dict[str, Keys]()
    for section in (each for each in ("items", "users") if not draft.get(f"{each}.path")):
        ranked = sorted(of_kind(section), key=lambda e: (not e.is_called(section), -len(e.names)))
        for table in ranked[:1]:
            snapshots[section], used = keys_of(table), [*used, table]
    for table in sorted(of_kind("lines") + of_kind("events"), key=_is_tracker):
        keys = keys_of(table)
        if table.kind == "lines":
            if not (heads := sorted(of_kind("orders"), key=_is_unlikely_head)):
                continue
            keys |= keys_of(heads[0], "orders.") | _join(draft, table, heads[0])
            used.append(heads[0])
        sources[_name(table, keys["path"], sources)], used = keys, [*used, table]
    if not sources:  # the sample says what is missing
        return Plan({"events": {}}, snapshots)
    for table in of_kind("returns"):  # its date may be the order's, which would be too early
        used.append(table)
        draft.warnings.append(
            f"{table.title} seems to hold returns, and is left out. To take their purchases back, "
            'add it to events as a source with undo: "true" (see docs/sources.md).'
        )
    if unused := [each.title for each in tables if each not in used]:
        draft.warnings.append(
            f"Left out, as they hold no events, items or users: {', '.join(unused)}."
        )
    return Plan(sources, snapshots)


def _is_tracker(table: Table) -> tuple[bool, bool, bool]:
    """Of two reports of a purchase the first source's counts, so trackers come last."""
    return bool(table.named("visitor")), not table.is_called("orders"), not table.named("basket")


def _is_unlikely_head(table: Table) -> tuple[bool, bool]:
    return not table.is_called("orders"), not table.named("basket")


def _join(draft: Draft, lines: Table, orders: Table) -> Keys:
    key = draft.given.get("events.columns.basket", lines.named("basket")[0])
    own = [name for name in orders.names if name.lower() == str(key).lower()]
    if not (own := own + orders.named("basket")[:1] + orders.named("order key")):
        raise InputError(
            f"{orders.title} has the users and {lines.title} the items, so they need a join.\n"
            "Give --basket, and --set events.orders.path=FILE and events.orders.columns.basket=KEY."
        )
    if "id" in own and not own[0].lower().endswith("id"):  # beside an order's number for people
        own = ["id"] if str(key).lower().endswith("id") else own
    draft.found.append(f"The orders in {orders.title} are joined to their lines on {key}.")
    return {"orders.columns.basket": own[0], "columns.basket": key}


def _name(table: Table, path: str, taken: dict[str, Keys]) -> str:
    stem = PurePosixPath(table.title if table.files[0][1] else path).name.partition(".")[0]
    name = "-".join(re.findall(r"[a-z]+", stem.lower()))
    if name in ("", "events"):
        name = "web" if table.named("visitor") else "orders"
    return name if name not in taken else f"{name}-{len(taken) + 1}"
