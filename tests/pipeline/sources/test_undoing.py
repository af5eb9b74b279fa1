import pyarrow as pa
import pytest

from pipeline.sources.undoing import without_undone
from tests.projects import make_project, nightrec, rows


@pytest.mark.parametrize(
    ("history", "left"),
    [
        ("1buy 2buy 3undo 4buy", "1buy 4buy"),
        ("1buy 2buy 3undo 4undo 5undo 6buy", "6buy"),
        ("1undo 2buy", "2buy"),
        ("1buy 2view 3undo", "2view"),
        ("2undo 2buy 1buy", "1buy"),
    ],
)
def test_a_return_takes_back_the_latest_click_up_to_then(history, left):
    events = [("ann", "a", each) for each in history.split()]
    others = [("ann", "b", "1buy"), ("bob", "a", "1buy")]
    clicks = pa.Table.from_pylist(
        [
            {"user_id": user, "item_id": item, "event_time": int(what[0]), "what": what}
            | {"clicked": "buy" in what, "undoes": "undo" in what or None}
            | {"event_order": "", "basket_id": "", "weight": 1.0}
            for user, item, what in events + others
        ]
    )
    found = without_undone(clicks).select(["user_id", "item_id", "what"]).to_pydict().values()
    assert list(zip(*found, strict=True)) == [("ann", "a", e) for e in left.split()] + others


@pytest.mark.slow
def test_a_purchase_stands_until_the_day_of_its_return(tmp_path):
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
    assert [list(ids) for _, ids in rows(project, "sequences", "date", "item_ids")] == [
        ["a", "b"],
        ["b"],
    ]
