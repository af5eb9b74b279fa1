"""Propose what an event's line says beside who, what and when: its money, and its item's names."""

import re

from pipeline.histories.double_reports import PURCHASE
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.roles import Roles
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.formats.schema import folded


def describe_value(draft: Draft, sample: Sample, roles: Roles) -> None:
    if not re.search(PURCHASE, str(draft.get("events.type", "purchase")).lower()):
        return
    # Beside a list of items, a record's own total is not each element's.
    item = roles["item"]
    within = "" if item.cells.index.is_unique else f"{item.name.partition('.')[0]}."
    of_orders = draft.get("events.fill_down", [])  # every line would get the whole of these

    def is_of_lines(column: Column) -> bool:
        return column.name.startswith(within) and column.reference not in of_orders

    quantities, lines, prices, totals = (
        [each for each in sample.named(role) if is_of_lines(each) and _is_readable(each, draft)]
        for role in ("quantity", "line total", "price", "total")
    )
    totals = [each for each in totals if not _is_whole_orders(each, roles)]
    products = [f"{each.in_sql} * {price.in_sql}" for each in quantities for price in prices]
    # With no sign of a sale, a price is only the item's.
    is_sale = "basket" in roles or "type" in roles
    alone = [each.in_sql for each in totals + prices * is_sale]
    if not (value := next(iter([each.in_sql for each in lines] + products + alone), None)):
        return
    if kind := roles.get("type"):  # a view may carry a price too
        names = kind.cells.drop_duplicates().str.strip().str.lower()
        if not (sales := sorted(set(names[names.str.count(PURCHASE) > 0]))):
            return
        listed = ", ".join(map(repr, sales))
        is_trade = " OR ".join(
            filter(None, [f"lower({kind.in_sql}) IN ({listed})", draft.get("events.undo")])
        )
        value = f"CASE WHEN {is_trade} THEN {value} END"
    draft.found.append(f"  value   {draft.set('events.value', value, 'the money of each row')}")


def _is_readable(column: Column, draft: Draft) -> bool:
    """Whether each cell has one number, so that no row is rejected for the sake of its value."""
    is_settled = draft.get("events.decimal_mark") or len(column.decimal_marks) == 1
    is_plain = all(len(set(each.values())) == 1 for each in column.readings.values())
    return column.numbers.total() == len(column.cells) and bool(is_settled or is_plain)


def _is_whole_orders(total: Column, roles: Roles) -> bool:
    """Whether it is the same on all lines of an order, and yet differs between orders."""
    if "basket" not in roles:
        return False
    rows = roles["basket"].cells.to_frame("basket").join(total.cells.rename("total"))
    orders = rows.groupby("basket")["total"].agg(["size", "nunique"]).query("size > 1")
    return bool((orders["nunique"] <= 1).mean() > 0.9) and len(total.values) > 1


def describe_labels(draft: Draft, sample: Sample, roles: Roles) -> None:
    """A title or a category is the item's if it hardly changes from line to line."""
    item = roles["item"]
    stem = item.name.rpartition(".")[0]
    beside = [c for c in sample.columns if stem and folded(c.name) == folded(f"{stem}.name")]
    for role, more in (("title", beside), ("category", [])):
        for column in (each for each in sample.named(f"line {role}") + more if each is not item):
            if _is_of_item(column, item):
                draft.found.append(
                    f"  {role:7} {draft.set(f'events.columns.{role}', column.reference)}"
                )
                break


def _is_of_item(column: Column, item: Column) -> bool:
    if not item.cells.index.is_unique:  # the elements of a list pair up within their record
        return column.name.rpartition(".")[0] == item.name.rpartition(".")[0] != ""
    pairs = item.cells.to_frame("item").join(column.cells.rename("label"), how="inner")
    commonest = pairs.value_counts().groupby("item").max().sum()
    return bool(commonest > 0.7 * len(pairs))
