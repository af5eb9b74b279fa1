"""Lists to export, and what a store holds of them."""

import json
from datetime import date
from operator import itemgetter

import psycopg
import pyarrow as pa
import redis
from psycopg.sql import SQL, Identifier

from pipeline.releases.entries import SERVE, Entry, Release, Serving
from pipeline.releases.ledger import append
from pipeline.releases.production import update_live
from pipeline.releases.served import keep_lists
from pipeline.tables.declarations import DEFAULT_LIST, LIVE, LIVE_DEFAULT, RECOMMENDATIONS
from tests.projects import nightrec

DAY = date(2024, 3, 9)
ODD = ['a"b\\', "'); DROP TABLE x; --", "{,}\n", "NULL", "\\.", "=1+1", "007"]


def put_live(project, users, k):
    row = dict.fromkeys(LIVE.columns) | {"date": DAY, "model": "blend", "reason_item_ids": ODD}
    lists = [
        row | {"user_id": u, "rank": n + 1, "item_id": ODD[n % 7]} for u in users for n in range(k)
    ]
    project.tables.write(LIVE, pa.Table.from_pylist(lists, LIVE.schema))
    default = [{"date": DAY, "rank": 1, "item_id": "hit", "score": 1.0}]
    for table in (DEFAULT_LIST, LIVE_DEFAULT):
        project.tables.write(table, pa.Table.from_pylist(default, table.schema))


def put_night(project, day, content="events", users=("ann", "bob")):
    """Make a night live through the ledger. Each user's one item is the night's date."""
    day, tables = date.fromisoformat(day), project.tables
    row = {"date": day, "model": "blend", "rank": 1, "item_id": str(day)}
    lists = pa.Table.from_pylist([row | {"user_id": user} for user in users], LIVE.schema)
    tables.write(RECOMMENDATIONS, lists, [day])
    tables.write(DEFAULT_LIST, pa.Table.from_pylist([row], DEFAULT_LIST.schema), [day])
    serving = Serving(day, Release(day, {"blend": "1"}), "blend", content, "policy")
    keep_lists(tables, serving, tables.files(RECOMMENDATIONS).only(date=day))
    append(project, [Entry(SERVE, serving.release, serving=serving)])
    update_live(project)


def held(url, name):
    """Sorted (user, rank, item, reasons), and the default list's items."""
    if url.startswith("redis"):
        client = redis.Redis.from_url(url, decode_responses=True)
        found = [
            row | {"user_id": u}
            for u, text in client.hgetall(name).items()
            for row in json.loads(text)
        ]
        default = json.loads(client.get(f"{name}_default"))
    else:
        with psycopg.connect(url, row_factory=psycopg.rows.dict_row) as database:
            found, default = (
                database.execute(SQL("TABLE {}").format(Identifier(each))).fetchall()
                for each in (name, f"{name}_default")
            )
    lists = sorted((r["user_id"], r["rank"], r["item_id"], r["reason_item_ids"]) for r in found)
    return lists, [row["item_id"] for row in sorted(default, key=itemgetter("rank"))]


def export(project, url, *flags):
    return nightrec(project, "export", "live", "--to", url, *flags)
