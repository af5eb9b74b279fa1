"""Let a return take its purchase back.

The purchase stays in the history as a non-click, so that its item counts as seen. It keeps the time
of its return, so that a window which starts before that time can count it as the click that it was.
"""

from collections.abc import Iterator
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables.declarations import INSTANT

PAIR = ["user_id", "item_id"]
# Where a log has only dates, a return on the day of its purchase comes after it.
ORDER = (*PAIR, "event_time", "undoes", "event_order", "basket_id", "weight", "quantity", "value")
SECOND = 1_000_000
DIGITS = 9  # of a quantity, so that 0.1 kg and 0.2 kg use up 0.3 kg


class Event(NamedTuple):
    row: int
    user: str
    item: str
    time: int  # in microseconds
    clicked: bool
    undoes: bool
    quantity: float | None
    value: float | None


def with_returns_settled(clicks: pa.Table) -> pa.Table:
    """Drop the returns, and make each click that they took back a non-click with a `return_time`.

    A click keeps the share of its value that was not sent back. A return with no earlier event on
    its item stays, as a non-click whose two times are equal.
    """
    is_return = clicks["undoes"].fill_null(False).to_numpy()
    return_times, is_returned = np.zeros(len(clicks), np.int64), np.zeros(len(clicks), bool)
    shares = np.ones(len(clicks))
    for _, events in groupby(_on_returned_items(clicks), lambda event: (event.user, event.item)):
        for row, time, share in _taken_back(list(events)):
            return_times[row], is_returned[row], shares[row] = time, share == 0, share
    values = pc.add(pc.multiply(clicks["value"], shares), 0.0)  # turns -0 into 0
    clicks = clicks.set_column(clicks.column_names.index("value"), "value", values)
    clicked = pc.and_not(clicks["clicked"], pa.array(is_returned))
    clicks = clicks.set_column(clicks.column_names.index("clicked"), "clicked", clicked)
    clicks = clicks.append_column("return_time", pa.array(return_times, INSTANT, mask=~is_returned))
    return clicks.filter(is_returned | ~is_return) if is_return.any() else clicks


def _on_returned_items(clicks: pa.Table) -> Iterator[Event]:
    """Each user's events on the items that they have sent back, by user, item and time."""
    undoes = clicks["undoes"].fill_null(False)
    if not pc.any(undoes).as_py():
        return iter(())
    rows = clicks.set_column(clicks.column_names.index("undoes"), "undoes", undoes)
    rows = rows.append_column("row", pa.array(np.arange(len(rows))))
    rows = rows.join(rows.filter(undoes).select(PAIR), PAIR, join_type="left semi")
    rows = rows.sort_by([(name, "ascending") for name in ORDER])
    rows = rows.append_column("time", rows["event_time"].cast(pa.int64()))
    columns = rows.select(["row", *PAIR, "time", "clicked", "undoes", "quantity", "value"])
    return map(Event, *columns.to_pydict().values())


def _taken_back(events: list[Event]) -> Iterator[tuple[int, int, float]]:
    """Of one user's events on one item: each row that a return reaches, when, and what is left."""
    if events[0].undoes:
        yield events[0].row, events[0].time, 0
    standing: dict[Event, float] = {}  # how much is left of each click; inf where nobody knows
    for event in events:
        if event.undoes:
            for click in _take_back(standing, event.quantity):
                share = standing.get(click, 0) / (click.quantity or 1)
                yield click.row, max(event.time, click.time + SECOND), share
        elif event.clicked:
            standing[event] = event.quantity if event.quantity and event.quantity > 0 else inf


def _take_back(standing: dict[Event, float], quantity: float | None) -> list[Event]:
    """Take a quantity from the latest clicks that have one, and return those that it reaches.

    A click that is used up is removed. Where either side has no quantity, the latest goes whole.
    Clicks with a value come first, as they are the purchases among a tracker's views and carts.
    """
    clicks = [click for click in standing if click.value is not None] or list(standing)
    counted = [click for click in clicks if standing[click] < inf]
    if quantity is None or not counted:
        for click in clicks[-1:]:
            del standing[click]
        return clicks[-1:]
    owed, reached = abs(quantity), []
    for click in reversed(counted):
        reached.append(click)
        left = round(standing[click] - owed, DIGITS)
        if left > 0:
            standing[click] = left
            break
        del standing[click]
        owed = -left
    return reached
