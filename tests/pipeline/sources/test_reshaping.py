"""Several events in a row, one over several rows, and values that are not what they seem."""

import json
from datetime import UTC, datetime, time
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline.sources.test_reading import parquet
from tests.projects import make_project, nightrec, rows

pytestmark = pytest.mark.long

AT = "2024-03-09"


def ingested(tmp_path, files, item="item", columns=(), **settings):
    mapped = {"user": "user", "item": item, "time": "time"} | dict(columns)
    files = {f"events/{name}": each for name, each in files.items()}
    project = make_project(tmp_path, files, events={"columns": mapped} | settings)
    assert nightrec(project, "ingest") == 0
    return project


def pairs(project):
    return " ".join(map(":".join, rows(project, "events", "user_id", "item_id")))


def lines(*records):
    return "".join(json.dumps({"time": AT} | each) + "\n" for each in records)


def test_lists_of_plain_ids_in_any_format(tmp_path):
    files = {
        "a.csv": f'user,time,skus\nann,{AT},a|b\nbob,{AT},"[""a,1"", 7]"\ncy,{AT},\n',
        "a2.csv": f'user,time,skus\ndi,{AT},"{{a,b}}"\n',
        "b.jsonl": lines({"user": "ed", "skus": ["007", 8]}, {"user": "cy", "skus": []}),
        "c.parquet": parquet(user=["flo"], time=[AT], skus=[["a|b", "c"]]),
    }
    project = ingested(tmp_path, files, "skus[]")
    assert pairs(project) == "ann:a ann:b bob:7 bob:a,1 di:a di:b ed:007 ed:8 flo:a|b flo:c"
    assert rows(project, "source_files", "filtered", "rejected") == [(0, 0), (0, 0), (1, 0), (1, 0)]


def test_the_lines_of_one_event_id_all_count_and_a_view_has_its_item_elsewhere(tmp_path):
    basket = [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 2}, {"sku": "c", "qty": 0}]
    order = {"id": 1, "user": "ann", "of": {"lines": basket}}
    files = {
        "1.jsonl": lines(order, order, {"id": 2, "user": "bob", "of": {"sku": "d"}}),
        "2.jsonl": lines({"id": 3, "user": "cy", "of": {"sku": "e", "lines": None}}),
        "3.parquet": parquet(id=[4], user=["di"], time=[AT], of=[{"lines": basket[1:]}]),
    }
    columns, where = {"id": "id", "other_item": "of.sku"}, "nvl(`of.lines.qty` > 0, true)"
    project = ingested(tmp_path, files, "of.lines.sku", columns, where=where)
    assert pairs(project) == "ann:a ann:b bob:d cy:e di:b"


def test_parquets_nested_binary_and_uuid_columns(tmp_path):
    uuid, moment = UUID(int=0xF0 << 120), datetime(2024, 3, 9, 1, 2, 3, 456789, UTC)
    content = parquet(
        who=[{"id": b"ann", "at": moment}, {"id": b"bob", "at": moment}],
        user=[b"zo\xc3\xab", b"\xff\x00"],
        lines=[[{"sku": 1205640308657491975}, {"sku": 7}], [{"sku": 8}]],
        order=pa.array([uuid.bytes, None], pa.uuid()),
        unused=[time(1), time(2)],
    )
    columns = {"time": "who.at", "basket": "order"}
    project = ingested(tmp_path, {"a.parquet": content}, "lines.sku", columns)
    assert pairs(project) == "ff00:8 zoë:1205640308657491975 zoë:7"
    assert set(rows(project, "events", "event_time")) == {(moment,)}
    assert ("zoë", str(uuid)) in rows(project, "events", "user_id", "basket_id")


def test_lines_follow_their_orders_file(tmp_path):
    files = {
        "orders.csv": f"No,user,time,state\n1,ann,{AT},paid\n2,bob,{AT},paid\n",
        "lines.csv": "no,item\n1,a\n1,b\n2,a\n3,c\n",
    }
    orders = {"path": "events/orders.csv", "columns": {"basket": "No"}}
    settings = {"columns": {"basket": "no"}, "orders": orders, "where": "nvl(state, '') <> 'void'"}
    project = ingested(tmp_path, files, **settings)
    assert pairs(project) == "ann:a ann:b bob:a"
    assert rows(project, "rejects", "reason", "raw") == [("line with no order", "3,c")]
    later = {"orders.csv": f"No,user,time,state\n1,ann,{AT},void\n2,bob,{AT},\n3,cy,{AT},paid\n"}
    assert pairs(ingested(tmp_path, later, **settings)) == "bob:a cy:c"
    (tmp_path / "events/orders.csv").write_text(f"No,user,time,state\n3,cy,{AT},paid\n")
    assert nightrec(project, "ingest") == 3


def test_only_an_orders_own_fields_are_filled_in_and_only_within_it(tmp_path):
    text = f"no,user,time,item\n1,,,b\n1,ann,{AT},a\n1,,,\n2,,{AT},c\n,bob,{AT},d\n,,{AT},e\n"
    project = ingested(tmp_path, {"a.csv": text}, fill_within="no")
    assert pairs(project) == "ann:a ann:b bob:d"
    assert rows(project, "source_files", "anonymous", "rejected") == [(2, 1)]


def test_ids_are_normalised_only_when_asked_and_an_erased_spelling_stays_out(tmp_path):
    text = f"user,item,time\nAnn ,7.0,{AT}\nann,007,{AT}\nBob,7.50,{AT}\nNULL,7,{AT}\n"
    project = ingested(tmp_path, {"a.csv": text})
    assert pairs(project) == "Ann :7.0 Bob:7.50 ann:007"
    assert nightrec(project, "erase", "Bob") == 0
    normalise = {"user": ["trim", "lower"], "item": ["decimals", "leading_zeros"]}
    assert pairs(ingested(tmp_path, {}, normalise=normalise, nulls=["NULL"])) == "ann:7 ann:7"


def test_a_log_that_counts_steps_keeps_its_small_times(tmp_path):
    files = {"a.csv": "user,item,time\nann,a,0\nann,b,1\nann,c,90000\n"}
    project = ingested(tmp_path, files, time_format="steps")
    assert pairs(project) == "ann:a ann:b ann:c"


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("lines", "list or record as item id"),
        ("lines.skew", 'no row has "lines.skew" (found: {"sku":"a"})'),
        ("line.sku", 'no column "line.sku"'),
    ],
)
def test_a_list_is_no_id_and_a_misspelt_field_is_refused(tmp_path, capsys, item, message):
    files = {"events/a.jsonl": lines({"user": "ann", "lines": [{"sku": "a"}]})}
    columns = {"user": "user", "item": item, "time": "time"}
    assert nightrec(make_project(tmp_path, files, events={"columns": columns}), "ingest") == 2
    assert message in capsys.readouterr().err


def test_stock_as_catalogues_write_it_and_a_filter_among_an_items_rows(tmp_path):
    yes = [
        "https://schema.org/InStock",
        "on_backorder",
        "Pre-order",
        "10+",
        "> 5",
        "3 in stock",
        "",
    ]
    no = [
        "Sold out",
        "http://schema.org/OutOfStock",
        "'-2",
        "0 left",
        "(3)",
        "3-",
        "Discontinued",
        "0.0",
    ]
    text = "id,stock,shop\n" + "".join(f"{n:02},{each},a\n" for n, each in enumerate(yes + no))
    text += "Total,,a\n00,0,b\n07,9,b\n99,who knows,b\n"
    files = {"events/a.csv": f"user,item,time,rating\nann,00,{AT},5\n", "items.csv": text}
    items = {"path": "items.csv", "columns": {"item": "id", "available": "stock", "title": "stock"}}
    project = make_project(tmp_path, files, items=items | {"where": "shop = 'a'"})
    assert nightrec(project, "ingest") == 0
    found = [available for _, available in rows(project, "items", "item_id", "available")]
    assert found == [True] * len(yes) + [False] * (len(no) + 1)


def test_a_day_of_views_lacks_an_orders_fields_and_an_old_sparks_time_is_an_instant(tmp_path):
    moment, old = datetime(2024, 3, 9, 12, tzinfo=UTC), tmp_path / "events/old.parquet"
    old.parent.mkdir()
    row = {"user": ["bob"], "item": ["a"], "time": [moment], "no": [1], "qty": [1], "x": [time(1)]}
    pq.write_table(pa.table(row), old, use_deprecated_int96_timestamps=True, store_schema=False)
    views = {"events/1.jsonl": lines({"user": "ann", "item": "a", "time": moment.isoformat()})}
    columns = {"user": "user", "item": "item", "time": "time", "basket": "no"}
    events = {"columns": columns, "undo": "qty < 0"}
    project = make_project(tmp_path, views, events=events, timezone="America/New_York")
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id", "event_time") == [("ann", moment), ("bob", moment)]


def test_a_separator_may_be_escaped_with_no_quotes(tmp_path):
    files = {"a.csv": f"user,item,time\nann,a\\,b,{AT}\n"}
    assert pairs(ingested(tmp_path, files, quotes="backslash")) == "ann:a,b"
