import re
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from models.data.local_time import end_of_day
from models.evaluation.splits import between_times, leave_one_out
from pipeline.histories.returns import with_returns_settled
from pipeline.histories.sequences import to_sequences
from pipeline.scoring.arrow import to_dataset
from pipeline.tables.declarations import CLICKS
from tests.models.examples import spelled
from tests.projects import make_project, nightrec, table


def settled(history, others=()):
    """From "1buy*5 2undo:b": a day of March, what Ann did, a quantity, and an item if not `a`."""
    events = [
        {"user_id": "ann", "item_id": item or "a", "quantity": float(count) if count else None}
        | {"event_time": datetime(2024, 3, int(day), tzinfo=UTC), "event_order": day + what}
        | {"clicked": what in ("buy", "view"), "undoes": what == "undo" or None}
        for day, what, count, item in re.findall(r"(\d)(\w+)\*?([-.\d]*):?(\w?)", history)
    ]
    return with_returns_settled(pa.Table.from_pylist([*events, *others], CLICKS.schema))


@pytest.mark.parametrize(
    ("history", "left"),
    [
        ("1buy 2buy 3undo 4buy", "1buy -2buy@3 4buy"),
        ("1buy 2buy 3undo 4undo 5undo 6buy", "-1buy@4 -2buy@3 6buy"),
        ("1undo 2buy", "-1undo@1 2buy"),
        ("1buy 2hide 3undo", "-1buy@3 -2hide"),
        ("2undo 2buy 1buy", "-2buy@2 1buy"),
        ("1buy*5 2undo*-1", "1buy"),
        ("1buy*5 2undo*-1 3undo*4", "-1buy@3"),
        ("1buy*2 2buy*2 3undo*-3", "1buy -2buy@3"),
        ("1buy*1 2undo*-9 3buy*1", "-1buy@2 3buy"),
        ("1buy*0.8 2undo*-0.1 3undo*-0.7", "-1buy@3"),
        ("1buy*1 2view 3undo*-1", "-1buy@3 2view"),
        ("1buy*5 2undo", "-1buy@2"),
        ("1buy 2buy 3undo*-2", "1buy -2buy@3"),
    ],
)
def test_a_return_takes_back_the_latest_clicks_that_it_uses_up(history, left):
    bought = {
        "event_time": datetime(2024, 3, 1, tzinfo=UTC),
        "event_order": "1buy",
        "clicked": True,
    }
    others = [{"user_id": u, "item_id": i} | bought for u, i in (("ann", "b"), ("bob", "a"))]
    found = [
        ("" if row["clicked"] else "-")
        + row["event_order"]
        + (f"@{row['return_time'].day}" if row["return_time"] else "")
        for row in settled(history, others).to_pylist()
    ]
    assert found == [*left.split(), "1buy", "1buy"]


@pytest.mark.parametrize("quantity", [None, 1.0])
def test_a_return_takes_back_the_purchase_and_not_a_later_cart(quantity):
    same = {"user_id": "ann", "item_id": "a", "quantity": quantity, "clicked": True}
    events = [{"value": 5.0}, {}, {"clicked": False, "undoes": True}]
    events = [
        same | each | {"event_time": datetime(2024, 3, day, tzinfo=UTC)}
        for day, each in enumerate(events, 1)
    ]
    found = settled("", events).select(["clicked", "value"]).to_pydict()
    assert found == {"clicked": [False, True], "value": [0, None]}


def data_of(history):
    sequences = to_sequences(settled(history), date(2024, 3, 9))
    return to_dataset(sequences.to_batches(), ZoneInfo("UTC"))


def test_a_window_knows_only_the_returns_before_its_start():
    data = data_of("1buy:a 2buy:b 3undo:b 5undo:a 6buy:c 6undo:c 7undo:d")
    window = between_times(data, *(end_of_day(date(2024, 3, day)) for day in (4, 9)), True)
    assert spelled(data, window.before.histories) == ["a b"]
    assert spelled(data, window.before.histories.clicks) == ["a"]
    assert spelled(data, window.truth) == ["c"]
    assert spelled(data, data.histories.clicks) == [""]


def test_so_does_a_window_that_starts_at_each_users_own_time():
    data = data_of("1buy:a 2buy:b 3buy:c 4undo:a 5buy:d 6undo:b 7undo:d")
    split = leave_one_out(data, True)
    assert [
        spelled(data, window.before.histories.clicks) + spelled(data, window.truth)
        for window in (split.validation, split.test)
    ] == [["a b", "c"], ["b c", "d"]]


@pytest.mark.slow
def test_a_purchase_is_a_click_until_the_day_of_its_return(tmp_path):
    text = (
        "user,item,time,kind\nann,a,2024-03-01,buy\nann,b,2024-03-02,buy\nann,a,2024-03-03,refund\n"
    )
    events = {
        "columns": {"user": "user", "item": "item", "time": "time", "type": "kind"},
        "undo": "kind = 'refund'",
    }
    clicks = {"types": {"buy": "click", "refund": "ignored"}}
    project = make_project(tmp_path, {"events/a.csv": text}, events=events, clicks=clicks)
    assert nightrec(project, "ingest") == 0
    for day in ("2024-03-02", "2024-03-03"):
        for step in ("validate", "clicks", "sequences"):
            assert nightrec(project, step, "--date", day) == 0
    sequences = table(project, "sequences").sort_values("date")
    assert list(map(list, sequences.item_ids)) == [["a", "b"], ["a", "b"]]
    assert list(map(list, sequences.clicked)) == [[True, True], [False, True]]
