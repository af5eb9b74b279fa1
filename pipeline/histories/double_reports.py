"""Count a purchase or a return once where two sources report it, as orders and a tracker do."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.histories.visitors import IS_ANONYMOUS
from pipeline.tables.declarations import TEXT, UNDO

# The types that mean a purchase. So does no type, as in a table of orders.
PURCHASE = (
    r"purchase|^(buy|bought|sale|sold|paid|payment|order|ordered|transaction|checkout)$"
    r"|(order|checkout).?(complete|placed|created|paid)|(completed?|placed?).?(order|checkout)"
)
IS_PURCHASE = pc.coalesce(pc.match_substring_regex(pc.field("event_type"), PURCHASE), True)
IS_TRADE = IS_PURCHASE | (pc.field("event_type") == UNDO)
ORDER_LINE = ["basket_id", "item_id", "undoes"]
KEY = ["user_id", "item_id", "undoes"]
NEAR = timedelta(hours=1)


class Report(NamedTuple):
    key: tuple[str, str, bool]
    source: int
    time: datetime  # in the project's time zone
    basket: str | None
    row: int


def without_double_reports(clicks: pa.Table, sources: list[str], zone: tzinfo) -> pa.Table:
    """The source that is listed first counts, and takes the other's value if it has none.

    `clicks` must hold all the events of its users.
    """
    is_kept, values = np.ones(len(clicks), bool), np.array(clicks["value"], float)
    for _, reports in groupby(_in_several_sources(clicks, sources, zone), lambda each: each.key):
        for original, double in _pairs(list(reports)):
            is_kept[double] = False
            values[original] = values[double] if np.isnan(values[original]) else values[original]
    value = pa.array(values, from_pandas=True)
    return clicks.set_column(clicks.column_names.index("value"), "value", value).filter(is_kept)


def without_guest_reports(clicks: pa.Table) -> pa.Table:
    """Drop a visitor's report of an order line that another source has under a user.

    `clicks` must hold all the events of its order lines.
    """
    rows = clicks.append_column("row", [np.arange(len(clicks))]).filter(IS_TRADE)
    guests = rows.filter(IS_ANONYMOUS).select([*ORDER_LINE, "source", "row"])
    known = rows.filter(~IS_ANONYMOUS).select([*ORDER_LINE, "source"])
    pairs = guests.join(known, ORDER_LINE, join_type="inner", right_suffix="_known")
    doubles = pairs.filter(pc.field("source") != pc.field("source_known"))["row"]
    return clicks.filter(~np.isin(np.arange(len(clicks)), doubles))


def _in_several_sources(clicks: pa.Table, sources: list[str], zone: tzinfo) -> Iterator[Report]:
    """The purchases and returns of each user and item that have some in two sources, in order."""
    rank = pc.index_in(clicks["source"], pa.array(sources, TEXT)).fill_null(0)
    rows = clicks.append_column("rank", rank).append_column("row", [np.arange(len(clicks))])
    rows = rows.filter(IS_TRADE).select([*KEY, "rank", "event_time", "basket_id", "row"])
    counts = rows.group_by(KEY).aggregate([("rank", "count_distinct")])
    rows = rows.join(counts.filter(pc.field("rank_count_distinct") > 1), KEY, join_type="left semi")
    rows = rows.sort_by([(name, "ascending") for name in rows.column_names])
    for user, item, undoes, source, at, basket, row in zip(*rows.to_pydict().values(), strict=True):
        yield Report((user, item, undoes), source, at.astimezone(zone), basket, row)


def _pairs(reports: list[Report]) -> Iterator[tuple[int, int]]:
    """The row of each report that repeats an earlier source's, after the row that it repeats."""
    originals: list[Report] = []
    for _, group in groupby(reports, lambda each: each.source):
        own, by_basket = list(group), {each.basket: each for each in originals if each.basket}
        yield from ((by_basket[e.basket].row, e.row) for e in own if e.basket in by_basket)
        taken = {each.basket for each in own if each.basket}
        free = sorted((e for e in originals if e.basket not in taken), key=lambda each: each.time)
        for report in (each for each in own if each.basket not in by_basket):
            place = bisect_left(free, report.time, key=lambda each: each.time)
            if near := [e for e in free[max(place - 1, 0) : place + 1] if _coincide(e, report)]:
                free.remove(original := min(near, key=lambda e: abs(e.time - report.time)))
                yield original.row, report.row
            else:
                originals.append(report)


def _coincide(one: Report, other: Report) -> bool:
    """Within an hour, or on one day where either source gives only the date."""
    is_undated = time() in (one.time.time(), other.time.time())
    return abs(one.time - other.time) <= NEAR or (
        is_undated and one.time.date() == other.time.date()
    )
