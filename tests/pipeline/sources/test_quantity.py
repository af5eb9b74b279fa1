"""Events keep their quantity, so that a return can be of a part."""

import pytest

from pipeline.histories.days import Days
from tests.projects import make_project, nightrec, table

pytestmark = pytest.mark.slow
COLUMNS = {"user": "user", "item": "item", "time": "time"}
LOG = "user,item,time,Qty Sold,kind\nann,a,2024-03-01,{},buy\nann,a,2024-03-02,-1,refund\n"


def ingested(folder, bought, **events):
    files = {"events/1.csv": LOG.format(bought)}
    project = make_project(folder, files, events={"columns": COLUMNS} | events)
    assert nightrec(project, "ingest") == 0
    return project


@pytest.mark.parametrize(
    ("events", "quantities"),
    [
        ({"undo": "qty_sold < 0"}, [5, -1]),
        ({"undo": "kind = 'refund' OR (0 > `Qty Sold`)"}, [5, -1]),
        ({"undo": "kind = 'refund'", "columns": COLUMNS | {"quantity": "Qty Sold"}}, [5, -1]),
        ({"undo": "kind = 'refund'"}, []),
    ],
)
def test_the_quantity_is_the_named_column_or_the_one_that_undo_tests(tmp_path, events, quantities):
    stored = table(ingested(tmp_path, 5, **events), "events").sort_values("event_time")
    assert stored.quantity.dropna().tolist() == quantities


def test_a_corrected_quantity_outdates_its_nights(tmp_path):
    before, after = (Days.of(ingested(tmp_path, n, undo="qty_sold < 0")).digests for n in (5, 1))
    assert [before[day] == after[day] for day in sorted(before)] == [False, True]
