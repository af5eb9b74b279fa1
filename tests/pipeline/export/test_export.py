"""Exports to a real PostgreSQL and a real Redis."""

import csv
import json
from datetime import date

import psycopg
import pyarrow as pa
import pytest
import redis
from psycopg.sql import SQL, Identifier

from pipeline.tables.declarations import DEFAULT_LIST, LIVE
from tests.projects import command_line, make_project, nightrec
from tests.servers import PASSWORD, running, wait_until

DAY = date(2024, 3, 9)
ODD = ['a"b\\', "'); DROP TABLE x; --", "{,}\n", "NULL", "\\.", "=1+1", "007"]


def put_live(project, users, k):
    row = dict.fromkeys(LIVE.columns) | {"date": DAY, "model": "blend", "reason_item_ids": ODD}
    lists = [
        row | {"user_id": u, "rank": n + 1, "item_id": ODD[n % 7]} for u in users for n in range(k)
    ]
    project.tables.write(LIVE, pa.Table.from_pylist(lists, LIVE.schema), note={"date": str(DAY)})
    default = [{"date": DAY, "rank": 1, "item_id": "hit", "score": 1.0}]
    project.tables.write(DEFAULT_LIST, pa.Table.from_pylist(default, DEFAULT_LIST.schema))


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
    return lists, [row["item_id"] for row in default]


@pytest.fixture(params=["postgres", "redis_url"])
def url(request):
    return request.getfixturevalue(request.param)


def test_what_is_gone_is_gone_and_names_and_ids_stay_data(tmp_path, url):
    project, name = make_project(tmp_path), 'my "lists"; [*]%s'
    for users, k in ((["u1", "u2"], 10), (["u1"], 5)):
        put_live(project, users, k)
        assert nightrec(project, "export", "live", "--to", url, "--name", name) == 0
    assert held(url, name) == ([("u1", n + 1, ODD[n], ODD) for n in range(5)], ["hit"])


def test_a_killed_export_leaves_the_last_whole_version(tmp_path, url):
    project = make_project(tmp_path, serving=[{"url": url, "name": "killed"}])
    put_live(project, ["u1"], 2)
    assert nightrec(project, "export", "live") == 0
    before = held(url, "killed")
    put_live(project, map(str, range(30_000)), 10)

    def is_writing():
        if url.startswith("redis"):
            return redis.Redis.from_url(url).keys("killed:version:*")
        with psycopg.connect(url) as database:
            return database.execute("TABLE pg_stat_progress_copy").fetchall()

    with running(command_line(project, "export", "live")) as export:
        wait_until(is_writing, pause=0.01)
    assert export.returncode == -9
    assert held(url, "killed") == before
    put_live(project, ["u2"], 1)
    assert nightrec(project, "export", "live") == 0
    assert (held(url, "killed")[0][0][0], is_writing()) == ("u2", [])


def test_postgresql_keeps_grants_and_others_tables_and_the_password(tmp_path, postgres, capsys):
    project = make_project(tmp_path)
    put_live(project, ["u1"], 1)
    with psycopg.connect(postgres, autocommit=True) as database:
        assert nightrec(project, "export", "live", "--to", postgres) == 0
        database.execute("CREATE ROLE web; GRANT SELECT ON shop_live TO web; CREATE TABLE mine ()")
        assert nightrec(project, "export", "live", "--to", postgres) == 0
        assert database.execute(
            "SELECT has_table_privilege('web', 'shop_live', 'select')"
        ).fetchone() == (True,)
    assert nightrec(project, "export", "live", "--to", postgres, "--name", "mine") == 2
    assert nightrec(project, "export", "live", "--to", postgres, "--spreadsheet-safe") == 2
    assert nightrec(project, "export", "live", "--to", tmp_path / "a.csv", "--name", "a") == 2
    assert nightrec(project, "export", "live", "--to", f"{postgres}_missing") == 1
    assert PASSWORD not in capsys.readouterr().err


def test_a_spreadsheet_safe_csv_marks_what_would_not_stay_text(tmp_path):
    project = make_project(tmp_path)
    put_live(project, ["@ann"], 7)
    assert (
        nightrec(project, "export", "live", "--to", tmp_path / "a.csv", "--spreadsheet-safe") == 0
    )
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        found = list(csv.DictReader(file))
    assert [row["item_id"] for row in found] == [ODD[0], f"'{ODD[1]}", *ODD[2:5], "'=1+1", "'007"]
    assert (found[0]["user_id"], found[0]["rank"]) == ("'@ann", "1")
