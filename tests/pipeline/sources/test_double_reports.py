"""Which purchases of one user and item in two sources are the same."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from pipeline.histories.double_reports import without_double_reports
from pipeline.tables.declarations import CLICKS


def clicks(*reports):
    rows = [
        {"user_id": "ann", "item_id": "mug", "undoes": False, "source": source, "value": value}
        | {"event_time": datetime.fromisoformat(f"2024-03-{at}Z"), "basket_id": basket}
        | {"event_type": kind}
        for source, kind, at, basket, value in reports
    ]
    return pa.Table.from_pylist(rows, CLICKS.schema)


@pytest.mark.parametrize(
    ("order", "tracked", "count"),
    [
        (("01T10:00", "1"), [("purchase", "01T10:02", None)], 1),
        (("01T10:00", "1"), [("order completed", "03T18:00", "1")] * 2, 1),
        (("01T00:00", "1"), [("transaction", "01T18:00", "#1")], 1),
        (("01T23:59", None), [("purchase", "02T00:01", None)], 1),
        (("01T10:00", "1"), [("purchase", "01T18:00", "2")], 2),
        (("01T10:00", "1"), [("add_to_cart", "01T09:59", None)], 2),
        (("01T10:00", None), [("purchase", "01T10:01", None), ("purchase", "01T10:30", None)], 2),
        (("01T10:00", "1"), [("purchase", "01T10:00", "1"), ("purchase", "01T10:05", "2")], 2),
    ],
)
def test_a_purchase_is_matched_by_its_order_or_its_time(order, tracked, count):
    rows = clicks(*(("web", *each, None) for each in tracked), ("orders", None, *order, 4))
    settled = without_double_reports(rows, ["orders", "web"], UTC)
    assert len(settled) == count
    assert settled["value"].drop_null().to_pylist() == [4]


def test_the_report_that_counts_takes_the_others_value_if_it_has_none():
    rows = clicks(("orders", None, "01T10:00", "1", None), ("web", "purchase", "01T10:00", "1", 4))
    settled = without_double_reports(rows, ["orders", "web"], UTC)
    assert settled.select(["source", "value"]).to_pylist() == [{"source": "orders", "value": 4}]
