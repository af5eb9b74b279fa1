"""A number is read as its column writes it, or its value is named."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import InputError
from pipeline.scoring.list_policies import list_policies
from pipeline.sources.numeric_columns import FIRST_ROWS
from tests.pipeline.onboarding.test_init import init
from tests.projects import make_project, nightrec, rows, table

pytestmark = pytest.mark.slow
COLUMNS = {"user": "user", "item": "item", "time": "time"}


def log(user, *prices):
    """Each row's item is named after its price."""
    lines = (f"{user};={price};2024-03-01;{price};5\n" for price in prices)
    return {f"events/{user}.csv": "user;item;time;price;qty\n" + "".join(lines)}


def ingest(folder, files, status=0, events=None, **config):
    project = make_project(folder, files, events={"columns": COLUMNS} | (events or {}), **config)
    assert nightrec(project, "ingest") == status
    return project


def kept(project):
    return {item[1:] for item in table(project, "events").item_id}


def test_where_reads_each_file_in_its_own_format_and_rejects_what_is_no_number(tmp_path):
    dear = {
        "us": ["1,200", "1,200,000", "150 USD", "$1,200.50", "1 200", "1,20,000"],
        "de": ["1.299,00", "1.200", "1\u00a0200,5 €", "120,-"],
    }
    cheap = {"us": ["1.200", "-1,200", "$5", "(120)", "", "NULL"], "de": ["1,200", "120-", "9,99"]}
    files = log("us", *dear["us"], *cheap["us"], "150 kg") | log("de", *dear["de"], *cheap["de"])
    project = ingest(tmp_path, files, events={"where": "price > 100"})
    assert rows(project, "events", "user_id", "item_id") == sorted(
        (user, f"={price}") for user in dear for price in dear[user]
    )
    assert rows(project, "rejects", "reason", "raw") == [
        ("unreadable number in price", "us;=150 kg;2024-03-01;150 kg;5")
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("where", "prices"),
    [
        ("100 < price", {"1,200"}),
        ("qty * price > 500", {"1,200"}),
        ("price > qty", {"1,200", "10.5"}),
        ("nvl(price, 0) BETWEEN 10 AND 11", {"10.5"}),
        ("price = 'free' OR abs(price) < 2", {"free", "1.5"}),
    ],
)
def test_a_column_is_a_number_wherever_it_is_used_as_one(tmp_path, where, prices):
    files = log("ann", "1,200", "10.5", "1.5", "free")
    project = ingest(tmp_path, files, events={"where": where})
    assert kept(project) == prices
    assert len(table(project, "rejects")) == ("free" not in prices)


def test_undo_and_ratings_read_groups_of_thousands(tmp_path):
    files = log("ann", "-1,200", "1,200", "1,200,000")
    events = {"undo": "price < -5", "columns": COLUMNS | {"rating": "price"}}
    stored = table(ingest(tmp_path, files, events=events), "events").set_index("item_id")
    assert stored.event_type.dropna().to_dict() == {"=-1,200": "(undo)"}
    assert stored.rating.dropna().to_dict() == {"=1,200": 1200, "=1,200,000": 1_200_000}


def test_odd_numbers_after_many_plain_ones_are_read_as_their_column_writes_them(tmp_path, capsys):
    plain = [str(n) for n in range(FIRST_ROWS + 1)]
    events = {"where": "price > 1100", "columns": COLUMNS | {"rating": "price"}}
    project = ingest(tmp_path, log("ann", *plain, "1.200", "9,5", "free"), events=events)
    assert rows(project, "events", "item_id", "rating") == [("=1.200", 1200)]
    assert rows(project, "rejects", "reason") == [("unreadable number in price",)]
    ingest(tmp_path, log("ann", *plain, "1.200"), 2, events)
    assert "may be 1.2 or 1200" in capsys.readouterr().err


def test_a_blank_column_may_be_compared_with_a_date(tmp_path):
    events = {"where": "price IS NULL OR price < DATE '2024-01-01'"}
    assert kept(ingest(tmp_path, log("ann", ""), events=events)) == {""}


def test_a_value_that_nothing_settles_is_refused_until_the_config_does(tmp_path, capsys):
    files, where = log("ann", "1,200", "950"), {"where": "price > 100"}
    ingest(tmp_path, files, 2, where)
    said = capsys.readouterr().err
    assert 'events/ann.csv: "1,200" in the column price may be 1200 or 1.2' in said
    assert "events.decimal_mark" in said
    for settings, prices in (
        (where | {"decimal_mark": "comma"}, {"950"}),
        (where | {"decimal_mark": "point"}, {"1,200", "950"}),
        ({"where": "price > 0"}, {"1,200", "950"}),  # only the sign counts
    ):
        assert kept(ingest(tmp_path, files, events=settings)) == prices
    ingest(tmp_path, log("ann", "1,200", "9,5"), 2, where | {"decimal_mark": "point"})
    assert '"9,5" has a decimal comma' in capsys.readouterr().err


def test_a_number_that_is_stored_as_one_needs_no_settling(tmp_path):
    row = {"user": "ann", "item": "=json", "time": "2024-03-01", "price": 1.125}
    (tmp_path / "events").mkdir()
    pq.write_table(pa.Table.from_pylist([row | {"item": "=parquet"}]), tmp_path / "events/b")
    events = {"where": "price < 2", "columns": COLUMNS | {"rating": "price"}}
    project = ingest(tmp_path, {"events/a": json.dumps(row)}, events=events)
    assert rows(project, "events", "item_id", "rating") == [("=json", 1.125), ("=parquet", 1.125)]


def test_an_items_filter_stock_features_and_lists_read_numbers_alike(tmp_path, capsys):
    text = "sku;price;stock;kinds;cost\na;1,299;1,200,000;1,2;1.200\nb;$150.50;1 200;3;7\n"
    text += "c;9;1;4;8\n"
    items = {
        "path": "items.csv",
        "columns": {"item": "sku", "available": "stock", "category": "kinds"},
        "where": "price > 100",
        "features": ["price", "kinds"],
        "list_separator": ",",
    }
    lists = {"dear": {"where": "price > 1000", "boost": "price"}}
    project = ingest(tmp_path, log("ann", "1") | {"items.csv": text}, items=items, lists=lists)
    stored = table(project, "items").sort_values("item_id")
    assert stored.available.tolist() == [True, True, False]
    assert list(map(list, stored.features)) == [["1299", "1|2"], ["150.50", "3"], ["9", "4"]]
    assert list(stored.categories.iloc[0]) == ["1", "2"]
    policy = list_policies(project, project.today())["dear"]
    assert (policy.items.allowed, policy.boosts["a"]) == ({"a"}, 1299 / 150.5)

    unsettled = make_project(tmp_path, items=items, lists={"dear": {"where": "cost > 5"}})
    with pytest.raises(InputError, match=r'(?s)"1\.200" in the column cost.*items\.decimal_mark'):
        list_policies(unsettled, unsettled.today())
    ingest(tmp_path, {}, 2, items=items | {"features": ["cost"]})
    assert '"1.200" in the column cost' in capsys.readouterr().err
    ingest(tmp_path, {"items.csv": text + "d;on request;1;4;8\n"}, 2, items=items)
    assert "has no number in price: d;on request" in capsys.readouterr().err


def test_init_writes_the_mark_that_the_file_shows(tmp_path):
    lines = (
        f"u{n};i{n};2024-03-01;{q};9,99\n" for n, q in enumerate(["1.200", "2", "-1.200", "3"])
    )
    files = {"orders.csv": "user;item;time;quantity;price\n" + "".join(lines)}
    assert init(tmp_path, files, tmp_path / "orders.csv") == 0
    config = (tmp_path / "nightrec.yaml").read_text()
    assert "decimal_mark: comma" in config
    assert "undo: quantity < 0" in config
