"""One log, written in random layouts, containers and spellings, always gives the same events."""

import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from pipeline.config import load_config
from pipeline.project import Project
from tests.pipeline.onboarding.test_init import init
from tests.pipeline.sources.test_reading import parquet, workbook
from tests.pipeline.sources.test_unpacking import PACKINGS
from tests.projects import nightrec, rows

START, WEST = datetime(2024, 3, 11, 9, tzinfo=UTC), timezone(timedelta(hours=-7))
USERS, ITEMS = ("zoë", "007", "7", None, "NA x"), ("a-1", "0042", "ü/2", "1205640308657491975")
ORDERS = [
    (f"#{n}", USERS[n % 5], START + timedelta(hours=9 * n), [*ITEMS, *ITEMS][n % 4 :][: n % 3 + 1])
    for n in range(12)
]
EXPECTED = sorted((u, item, at) for _, u, at, items in ORDERS for item in items if u)
NAMES = (
    ("order_id", "Order Number", "InvoiceNo"),
    ("user_id", "Customer ID", "customerEmail", "distinct_id", "user_id:token"),
    ("timestamp", "Created at", "order_purchase_timestamp", "ORDER DATE"),
    ("sku", "Product ID", "item_id", "Variant SKU"),
)
TIMES = (
    datetime.isoformat,
    lambda at: str(int(at.timestamp())),
    lambda at: str(int(at.timestamp()) * 10**6),
    lambda at: f"{at:%d/%m/%Y %H:%M}",
    lambda at: f"{at:%m/%d/%y %I:%M %p}",
    lambda at: f"{at:%Y-%m-%d %H:%M:%S} +0000 UTC",
    lambda at: f"{at:%d-%b-%y %I.%M.%S.%f %p}".upper(),
    lambda at: f"{at.astimezone(WEST):%b %d, %Y %I:%M:%S %p} PDT",
    lambda at: f"{at.astimezone(WEST):%a %b %d %H:%M:%S %z %Y}",
)
NOTES = ("plain", '24" wide, black', "two\nlines", 'say "hi"; bye', "a|b")


def tables_of(rng):
    """The log as one table or two, each a list of records."""
    order, user, time, item = map(rng.choice, NAMES)
    spelled, nobody = rng.choice(TIMES), rng.choice([None, "NULL", "\\N"])
    heads = [{order: no, user: who or nobody, time: spelled(at)} for no, who, at, _ in ORDERS]
    baskets = [[{item: each, "note": rng.choice(NOTES)} for each in o[-1]] for o in ORDERS]
    both = list(zip(heads, baskets, strict=True))
    shapes = {
        "lines": [[head | line for head, lines in both for line in lines]],
        "first line": [
            [
                head | ({user: None, time: None} if n else {}) | line
                for head, lines in both
                for n, line in enumerate(lines)
            ]
        ],
        "records": [[head | {"items": lines} for head, lines in both]],
        "ids": [[head | {"skus": [line[item] for line in lines]} for head, lines in both]],
        "two files": [heads, [{order: h[order]} | line for h, lines in both for line in lines]],
    }
    return rng.choice(list(shapes.values()))


def write(rng, records, path):
    names = rng.sample(list(records[0]), len(records[0]))
    columns = {name: [record[name] for record in records] for name in names}
    cells = [
        [json.dumps(v) if isinstance(v, list) else v for v in map(r.get, names)] for r in records
    ]
    kind = rng.choice(["csv", "csv", "csv", "jsonl", "json", "parquet", "xlsx", "delta"])
    if kind == "delta":
        return write_deltalake(path, pa.table(columns))
    if kind == "csv":
        escapes = rng.choice([{}, {"escapechar": "\\", "doublequote": False, "quoting": 1}])
        ending, separator = rng.choice(["\n", "\r\n"]), rng.choice(",;\t|")
        title = rng.choice([[], [["Orders, March"], []]]) if not escapes else []
        writer = csv.writer(
            text := io.StringIO(), delimiter=separator, lineterminator=ending, **escapes
        )
        writer.writerows([*title, names, *cells])
        content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    else:
        content = {
            "jsonl": lambda: "\n".join(map(json.dumps, records)).encode(),
            "json": lambda: json.dumps({"rows": records}, indent=1).encode(),
            "parquet": lambda: parquet(**columns),
            "xlsx": lambda: workbook(log=[names, *cells]),
        }[kind]()
    path.write_bytes(rng.choice([bytes, bytes, *PACKINGS.values()])(content))


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=pytest.mark.slow if n < 4 else pytest.mark.long) for n in range(80)],
)
def test_any_export_gives_the_same_events(tmp_path, capsys, seed):
    rng = random.Random(seed)
    (tmp_path / "export").mkdir()
    for name, records in zip("ab", tables_of(rng), strict=False):
        write(rng, records, tmp_path / "export" / name)
    assert init(tmp_path, {}, tmp_path / "export") == 0, capsys.readouterr()
    project = Project(load_config(tmp_path / "nightrec.yaml"))
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id", "item_id", "event_time") == EXPECTED
