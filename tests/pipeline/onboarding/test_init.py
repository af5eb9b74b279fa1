"""`init` on small files in the layouts of well-known data sets, and on what it cannot tell."""

import json
from datetime import date, time

import pytest
import yaml

from pipeline.cli import main
from pipeline.config import load_config
from pipeline.onboarding.demo import SMALL_DATA_SPARK
from pipeline.project import Project
from tests.pipeline.sources.test_reading import workbook
from tests.pipeline.sources.test_unpacking import zipped
from tests.projects import nightrec, rows, table

pytestmark = pytest.mark.slow

SMALL = "--set", f"spark={json.dumps(SMALL_DATA_SPARK)}"
RATINGS = [(n % 7 + 1, n % 11 + 1, n % 5 + 1, 900_000_000 + 9000 * n) for n in range(40)]
GENRES = ("Drama", "Comedy|Drama", "War")


def lines(separator, records):
    return "".join(separator.join(map(str, record)) + "\n" for record in records)


def as_json(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def init(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.raises(SystemExit) as stopped:
        main(["init", *SMALL, *map(str, arguments), "-c", str(folder / "nightrec.yaml")])
    return stopped.value.code


POSITIONS = {"user": 0, "item": 1, "rating": 2, "time": 3}
FILMS = [(n, f"Film {n} (1999)", GENRES[n % 3]) for n in range(1, 12)]
LAYOUTS = {
    "ml-100k": (
        {
            "u.data": lines("\t", RATINGS),
            "u.item": lines(
                "|",
                [
                    (n, title, "01-Jan-1999", "", f"http://x/{n}", n % 2, int(n > 5))
                    for n, title, _ in FILMS
                ],
            ),
            "u.user": lines("|", [(n, 20 + n, "MF"[n % 2], f"T{n}H") for n in range(1, 8)]),
        },
        POSITIONS,
        ["1", "0"],
    ),
    "ml-1m": (
        {"ratings.dat": lines("::", RATINGS), "movies.dat": lines("::", FILMS)},
        POSITIONS,
        ["Comedy|Drama"],
    ),
    "ml-20m": (
        {
            "ratings.csv": "userId,movieId,rating,timestamp\n" + lines(",", RATINGS),
            "movies.csv": "movieId,title,genres\n" + lines(",", FILMS),
            "tags.csv": "userId,movieId,tag,timestamp\n",
        },
        {"user": "userId", "item": "movieId", "rating": "rating", "time": "timestamp"},
        ["Comedy|Drama"],
    ),
    "yelp": (
        {
            "yelp_review.json": as_json(
                {
                    "review_id": f"r{t}",
                    "user_id": u,
                    "business_id": i,
                    "stars": float(r),
                    "useful": 0,
                    "date": f"2018-07-0{u} 22:09:11",
                }
                for u, i, r, t in RATINGS
            ),
            "yelp_business.json": as_json(
                {
                    "business_id": n,
                    "name": name,
                    "is_open": 1,
                    "hours": None,
                    "categories": genres.replace("|", ","),
                }
                for n, name, genres in FILMS
            ),
        },
        {
            "user": "user_id",
            "item": "business_id",
            "rating": "stars",
            "time": "date",
            "id": "review_id",
        },
        ["Comedy|Drama"],
    ),
    "amazon": (
        {
            "events.json": as_json(
                {
                    "reviewerID": u,
                    "asin": i,
                    "helpful": [0, 0],
                    "overall": r,
                    "unixReviewTime": t,
                    "reviewTime": "09 13, 2009",
                }
                for u, i, r, t in RATINGS
            ),
            "items.json": "".join(
                f"{ {'asin': str(n), 'title': name, 'categories': [genres.split('|')]} }\n"
                for n, name, genres in FILMS
            ),
        },
        {"user": "reviewerID", "item": "asin", "rating": "overall", "time": "unixReviewTime"},
        ["Comedy|Drama"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_known_layout_needs_no_edit(tmp_path, name):
    files, columns, features = LAYOUTS[name]
    assert init(tmp_path, files, tmp_path) == 0
    project = Project(load_config(tmp_path / "nightrec.yaml"))
    assert project.config.events[0].columns.model_dump(exclude_none=True) == columns
    assert (project.config.clicks.scale, project.config.clicks.threshold) == ((1, 5), 3.5)
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id", "item_id", "rating") == sorted(
        (str(u), str(i), r) for u, i, r, _ in RATINGS
    )
    first = table(project, "items").set_index("item_id").loc["1"]
    assert (first.title, list(first.features)) == ("Film 1 (1999)", features)


def test_amazons_newer_ratings_start_with_the_item(tmp_path):
    text = lines(",", [(f"B00000000{i % 10}", f"A{u}XYZ12345678", r, t) for u, i, r, t in RATINGS])
    assert init(tmp_path, {"a.csv": text}, tmp_path / "a.csv") == 0
    columns = load_config(tmp_path / "nightrec.yaml").events[0].columns
    assert (columns.user, columns.item) == (1, 0)


def test_types_are_guessed_doubts_are_named_and_flags_win(tmp_path, capsys):
    kinds = ("View", "addtocart", "remove_from_cart", "yes: #1")
    text = "visitorid;sku;event;When;Qty\n" + lines(
        ";", [(u, i, kinds[u % 4], f"{u + 10}/03/2024", r - 2) for u, i, r, _ in RATINGS]
    )
    assert init(tmp_path, {"a.csv": text}, tmp_path / "a.csv") == 0
    said, config = capsys.readouterr().out, load_config(tmp_path / "nightrec.yaml")
    assert config.clicks.types == dict(
        zip(map(str.lower, kinds), ("non_click", "click", "ignored", "ignored"), strict=True)
    )
    assert (config.events[0].date_order, config.events[0].columns.time) == ("day_first", "When")
    for words in ("separator ';'", "so they are ignored: yes: #1", "taken for UTC", "Qty > 0"):
        assert words in said

    flags = (
        "--means",
        "view=click",
        "--item",
        "4",
        "--timezone",
        "Asia/Tokyo",
        "--set",
        "publish.k=3",
    )
    assert init(tmp_path, {}, tmp_path / "a.csv", *flags) == 2
    assert init(tmp_path, {}, tmp_path / "a.csv", *flags, "--force") == 0
    content = yaml.safe_load((tmp_path / "nightrec.yaml").read_text())
    assert content["clicks"]["types"]["view"] == "click"
    assert (content["events"]["columns"]["item"], content["timezone"], content["publish"]["k"]) == (
        4,
        "Asia/Tokyo",
        3,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,item,time\nann,a,2024-03-09\n", "Name it with --user"),
        ("user,item,time\nann,a,01/02/2024\n", "--date-order"),
        ("user,item,time,rating\nann,a,2024-03-09,4000\n", "--threshold"),
        ("user,item,day\nann,a,12\nann,b,13\n", "number is no date"),
        ("1 2\n1 3\n", "Name it with --time"),
        ("user,item,time\n", "no rows"),
        ("user,item,time,event\nann,a,2024-03-09,refund\n", "would be a click"),
        ("user,item,time\nann,a,2199-03-09\n", "would be a click"),
        ("user,item,time\nann,a,0\nann,b,0\n", "time of zero"),
        ("user,item,time\nann,a,2024-03-09\n" + "ann,a,soon\n" * 3, "75% of the rows are rejected"),
    ],
)
def test_what_it_cannot_tell_it_names_and_writes_nothing(tmp_path, capsys, text, message):
    assert init(tmp_path, {"a.csv": text}, tmp_path / "a.csv") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "nightrec.yaml").exists()


def test_a_workbook_with_two_years_and_the_clock_in_a_column_of_its_own(tmp_path):
    header = ["Customer", "SKU", "Date", "Time", "Action"]
    years = {
        str(y): [
            header,
            ["ann", "a", date(y, 3, 9), time(9, 5), "display"],
            ["ann", "b", date(y, 3, 9), time(10), "unlike"],
            ["ann", "c", date(y, 3, 9), time(11), "buy"],
        ]
        for y in (2023, 2024)
    }
    (tmp_path / "a.xlsx").write_bytes(workbook(**years))
    assert init(tmp_path, {}, tmp_path / "a.xlsx") == 0
    project = Project(load_config(tmp_path / "nightrec.yaml"))
    assert project.config.clicks.types == {
        "display": "non_click",
        "unlike": "ignored",
        "buy": "click",
    }
    assert nightrec(project, "ingest") == 0
    times = [f"{each:%y %H:%M}" for (each,) in rows(project, "events", "event_time")]
    assert times == ["23 09:05", "23 11:00", "24 09:05", "24 11:00"]


def test_a_rating_that_is_no_number_does_not_hide_the_scale(tmp_path):
    text = "user,item,time,rating\n" + lines(
        ",", [("u", "\x1b[1ma", "2024-03-09", r) for r in (1, 4, 5, "NaN", "inf")]
    )
    assert init(tmp_path, {"a.csv": text}, tmp_path / "a.csv") == 0
    assert load_config(tmp_path / "nightrec.yaml").clicks.scale == (1, 5)


def test_a_header_above_ids_with_no_digit_is_read_and_a_parent_is_proposed(tmp_path):
    skus = ["TEE-S", "TEE-M", "MUG", "CAP"]
    orders = [(f"c{n % 7}", skus[n % 4], f"2024-03-{1 + n % 28:02} 10:00") for n in range(40)]
    products = [(sku, "TEE" * ("-" in sku), f"The {sku}") for sku in skus]
    files = {
        "orders.csv": lines(",", [("customer_id", "sku", "ordered_at"), *orders]),
        "products.csv": lines(",", [("sku", "parent_sku", "title"), *products]),
    }
    assert init(tmp_path, files, tmp_path / "orders.csv", "--items", tmp_path / "products.csv") == 0
    columns = load_config(tmp_path / "nightrec.yaml").items.columns
    assert (columns.item, columns.parent, columns.title) == ("sku", "parent_sku", "title")


def test_a_users_own_layout_is_found_beside_the_config(tmp_path, capsys):
    (tmp_path / "layouts").mkdir()
    layout = "has: [wer, was]\ncolumns: {user: [wer], item: [was], type: [art]}\ntypes: {k: click}"
    files = {"layouts/till.yaml": layout, "a.csv": "wer,was,date,art\nann,a,2024-03-09,K\n"}
    assert init(tmp_path, files, tmp_path / "a.csv") == 0
    assert "layout till" in capsys.readouterr().out
    assert load_config(tmp_path / "nightrec.yaml").clicks.types == {"k": "click"}
    assert init(tmp_path, {"layouts/till.yaml": "has: 3"}, tmp_path / "a.csv", "--force") == 2
    assert "till.yaml: not a layout" in capsys.readouterr().err


def test_a_shop_gets_its_lists_and_hears_of_postage_tills_and_two_spellings(tmp_path, capsys):
    orders = [(n, f"c{n % 40}", f"p{n % 8}", f"2024-03-{1 + n // 4:02}") for n in range(80)]
    orders += [(n, user, "zone-2", day) for n, user, _, day in orders[:60]]
    orders += [(99, "till", f"p{n}", "2024-03-21") for n in range(120)]
    orders += [(98, "C1", "p1", "2024-03-21"), (97, "c2", "", "2024-03-21")] * 4
    text = lines(",", [("order_id", "customer", "sku", "date"), *orders])
    assert init(tmp_path, {"a.csv": text}, tmp_path / "a.csv") == 0
    said, config = capsys.readouterr().out, load_config(tmp_path / "nightrec.yaml")
    assert (config.events[0].columns.basket, config.publish.exclude_seen) == ("order_id", False)
    assert {name: each.items for name, each in config.lists.items()} == {
        "buy_again": "seen",
        "new_to_you": "new",
    }
    for words in (
        "zone-2 is in 73% of the baskets",
        "The user till has 120 clicks",
        """--where "customer <> 'till'" """.strip(),
        "--set 'events.normalise.user=[lower]'",
        "4 rows have no sku, and are left out",
        "+ 0 rejected",
    ):
        assert words in said


def test_orders_are_joined_by_their_own_id_and_a_layouts_filter_stays(tmp_path, capsys):
    files = {
        "orders.csv": "entity_id,customer_id,created_at\n1,ann,2024-03-09\n2,bob,2024-03-09\n",
        "lines.csv": "order_id,parent_item_id,sku,qty_ordered\n1,,a,1\n1,5,b,1\n2,,a,1\n",
    }
    assert init(tmp_path, files, tmp_path / "*.csv", "--where", "customer_id <> 'bob'") == 0
    assert "1 events, 1 users, 1 items" in capsys.readouterr().out
    files["orders.csv"] = files["orders.csv"].replace("entity_id", "ref")
    assert init(tmp_path, files, tmp_path / "*.csv", "--force") == 2
    assert "orders.csv has the users and lines.csv the items" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "row", "said"),
    [
        (
            "user,sku,date,product_rating,discount_type",
            "{u},{i},{d},{i},fixed_cart",
            "12 clicks, 0",
        ),
        ("user,sku,order_date,seen_at", "{u},{i},{d},2024-04-01 10:{n:02}", "to 2024-03-12 00:00"),
        ("user,item_id,sku,date", "{u},{n},{i},{d}", "12 events, 3 users, 4 items"),
        ("user,sku,date", "{u},{i},4536{i}.385", "from 2024-03-10 09:14"),
        ("no,user,sku,date", "{head},{i},{day}", "12 events, 1 users"),
        ("user,sku,date,qty,price", "1{i}.0,{i},{d},2,3", "the user 11.0 is read as 11"),
        ("order_id,user,sku,status,date", "{o},ann,a,s{n},{d}", "6 events, 1 users"),
        ("user,skus,date", "{u},{i}|x,{d}", "24 events, 3 users, 5 items"),
        ("order_id,user,sku,date", "{o},{first},{i},{d}", "12 events, 1 users"),
        ("user,sku,date,event", "{u},{i},{d},{kind}", "--undo \"lower(event) IN ('return')\""),
        (
            "user,date,properties",
            '{u},{d},"{{""products"": [{{""sku"": {i}}}, {{""sku"": 9}}]}}"',
            "24 events, 3 users, 5 items",
        ),
    ],
)
def test_columns_are_judged_by_their_values(tmp_path, capsys, header, row, said):
    values = (
        {"n": n, "u": f"u{n % 3}", "i": n % 4 + 1, "d": f"2024-03-{n + 1:02}", "o": n // 2}
        | {"first": "" if n % 2 else "ann", "kind": "buy" if n else "return"}
        | {"head": "," if n % 2 else f"{n},ann", "day": "" if n % 2 else "2024-03-09"}
        for n in range(12)
    )
    text = "\n".join([header, *(row.format(**each) for each in values)])
    assert init(tmp_path, {"a.csv": text}, tmp_path / "a.csv") == 0
    assert said in capsys.readouterr().out


def test_dated_orders_in_an_archive_are_joined_and_their_status_is_seen(tmp_path, capsys):
    members = {
        "orders_2024-03-09.csv": "order_id,user,date,status\n1,a,20240309,paid\n2,b,20240309,void",
        "lines_2024-03-09.csv": "order_id,sku,status\n1,x,ok\n2,y,ok\n",
    }
    (tmp_path / "a.zip").write_bytes(zipped(members))
    assert init(tmp_path, {}, tmp_path / "a.zip") == 0
    assert "orders.status is void in 1 rows" in capsys.readouterr().out
    assert load_config(tmp_path / "nightrec.yaml").events[0].orders.members == "orders_*.csv"


def test_postage_is_blocked_and_what_may_be_a_product_is_only_named(tmp_path, capsys):
    orders = [
        (n, f"c{n % 40}", f"p{n % 8}", "Toffee", f"2024-03-{1 + n // 20:02}", -(n == 9) or 1)
        for n in range(300)
    ]
    orders += [
        (0, "c0", *each, "2024-03-01", 1) for each in (("P1", "POSTAGE"), ("G", "Gift wrap"))
    ]
    log = [("order_id", "customer", "sku", "Description", "date", "Quantity"), *orders]
    file = tmp_path / "a.csv"
    assert init(tmp_path, {"a.csv": lines(",", log)}, file, "--items", file) == 0
    assert "G is in under 1% of the baskets" in capsys.readouterr().out
    config = load_config(tmp_path / "nightrec.yaml")
    assert (config.publish.blocklist, config.items) == (["P1"], None)
    assert config.events[0].columns.title == "Description"


def test_a_folder_of_orders_a_tracker_and_other_tables_needs_no_flag(tmp_path, capsys):
    header = "InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID\n"
    views = [
        {"cookie_id": f"k{n}", "event": "view", "sku": "b", "at": "2024-03-02T10:00:00Z"}
        for n in range(4)
    ]
    login = {"cookie_id": "k1", "user_id": 7, "event": "login", "at": "2024-03-02T11:00:00Z"}
    files = {
        "shop/2024-03-01.csv": header + "1,a,2,2024-03-01 10:00,2.5,7.0\n",
        "shop/2024-03-02.csv": header + "2,b,1,2024-03-02 10:00,4,8.0\n",
        "shop/products.csv": "sku,title\na,Mug\nb,Pot\n",
        "shop/payments.csv": "InvoiceNo,card\n1,visa\n",
        "shop/tracker/1.jsonl": as_json(views),
        "shop/tracker/2.jsonl": as_json([login]),
    }
    (tmp_path / "shop/tracker").mkdir(parents=True)
    assert init(tmp_path, files, tmp_path / "shop", "--set", "events[tracker].ended=true") == 0
    assert "payments.csv" in capsys.readouterr().out.partition("Please check")[2]
    project = Project(load_config(tmp_path / "nightrec.yaml"))
    orders, tracker = project.config.events
    assert (orders.path, orders.type, orders.value) == (
        "shop/[0-9]*.csv",
        "purchase",
        "Quantity * UnitPrice",
    )
    assert (orders.format, orders.encoding, orders.separator, orders.time_format) == (
        "csv",
        "utf-8",
        ",",
        "iso",
    )
    assert (tracker.path, tracker.columns.user, tracker.columns.visitor) == (
        "shop/tracker",
        "user_id",
        "cookie_id",
    )
    assert (project.config.items.path, tracker.ended) == ("shop/products.csv", True)
    assert nightrec(project, "run", "--mode", "data") == 0
    histories = table(project, "sequences").set_index("user_id").item_ids.map(list).to_dict()
    assert histories == {"7": ["a", "b"], "8": ["b"], "k0": ["b"], "k2": ["b"], "k3": ["b"]}
