"""However old a database's row is, a change of it is seen, and only its days are fetched."""

import getpass
import os
import re
import subprocess
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlsplit

import psycopg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from pipeline.ingestion.forgotten import FORGOTTEN
from pipeline.sources.dialects import dialect_of
from tests import servers
from tests.projects import command_line, make_project, nightrec, rows

COLUMNS = {"user": "Who", "item": "sku", "time": "at"}
MYSQL_DRIVER = {
    "jar": "/usr/share/java/mariadb-java-client.jar",
    "driver": "org.mariadb.jdbc.Driver",
}


@pytest.fixture
def on_postgres(postgres):
    """Its path, its login, and a function that runs statements."""

    def execute(statements):
        with psycopg.connect(postgres) as database:
            database.execute(statements)

    path = f"jdbc:postgresql://127.0.0.1:{urlsplit(postgres).port}/postgres"
    return path, {"user": "shop", "password": servers.PASSWORD}, execute


@pytest.fixture(scope="module")
def on_mysql(tmp_path_factory):
    """A MariaDB whose own clock is Tokyo's."""
    folder, port = tmp_path_factory.mktemp("mariadb"), servers.free_port()
    own = "--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"
    install = [servers.program("mariadb-install-db"), *own, "--skip-test-db"]
    subprocess.run(install, check=True, capture_output=True)
    (folder / "login.sql").write_text(
        f"CREATE DATABASE shop;\nGRANT ALL ON shop.* TO shop@'127.0.0.1' "
        f"IDENTIFIED BY '{servers.PASSWORD}';\n"
    )
    address = "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"
    settings = (
        f"--init-file={folder}/login.sql",
        "--default-time-zone=+09:00",
        "--skip-name-resolve",
    )
    client = [servers.program("mariadb"), "--no-defaults", "-h127.0.0.1", f"-P{port}", "-ushop"]

    def execute(statements):
        subprocess.run([*client, f"-p{servers.PASSWORD}", "shop", "-e", statements], check=True)

    with servers.running([servers.program("mariadbd"), *own, *address, *settings], port):
        login = {"user": "shop", "password": servers.PASSWORD} | MYSQL_DRIVER
        yield f"jdbc:mysql://127.0.0.1:{port}/shop", login, execute


def project_on(server, folder, table, **events):
    path, login, _ = server
    events = {"path": path, "database": login | {"table": table}, "columns": COLUMNS} | events
    return make_project(folder, events=events, timezone="Asia/Tokyo")


def after(server, project, capsys, statements=""):
    """Change the table and ingest. Returns each event's user and day, and the rows fetched."""
    if statements:
        server[2](statements)
    capsys.readouterr()
    assert nightrec(project, "ingest") == 0
    fetched = re.search(r"fetched (\d+) rows", capsys.readouterr().err)
    events = rows(project, "events", "user_id", "event_time")
    days = sorted((int(user), time.tz_convert("Asia/Tokyo").day) for user, time in events)
    return days, fetched and int(fetched[1])


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("database", "kind", "time"),
    [
        ("postgres", "timestamptz", "'2024-03-{:02} 00:30+09'"),
        long("postgres", "timestamp", "'2024-03-{:02} 00:30'"),
        long("postgres", "date", "'2024-03-{:02}'"),
        long(
            "postgres", "bigint", "1000 * extract(epoch FROM timestamptz '2024-03-{:02} 00:30+09')"
        ),
        long("postgres", "integer", "202403{:02}"),
        long("postgres", "text", "'2024-03-{:02} 00:30'"),
        long("mysql", "datetime", "'2024-03-{:02} 00:30'"),
        long("mysql", "timestamp null", "'2024-03-{:02} 00:30'"),
    ],
)
def test_old_rows_that_are_cancelled_moved_deleted_or_late_are_seen(
    request, tmp_path, capsys, database, kind, time
):
    server, name = request.getfixturevalue(f"on_{database}"), f"late_{kind.split()[0]}"
    # Under the released look-back, two days were all that a night read.
    project = project_on(server, tmp_path, name, where="state = 'paid'", look_back_days=2)
    ingest, at = partial(after, server, project, capsys), time.format
    is_digested = kind not in ("integer", "text")
    days = [day for day in range(1, 29) if day % 7]
    values = ", ".join(f"('{day}', 'a', {at(day)}, 'paid')" for day in days)
    stored, _ = ingest(
        f"CREATE TABLE {name} (who text, sku text, at {kind}, state text);"
        f"INSERT INTO {name} VALUES {values}, ('0', 'a', NULL, 'open')"
    )
    assert stored == [(day, day) for day in days]

    stored, _ = ingest(
        f"UPDATE {name} SET state = 'cancelled' WHERE who = '3';"
        f"UPDATE {name} SET at = {at(29)} WHERE who = '5';"
        f"DELETE FROM {name} WHERE who = '9';"
        f"INSERT INTO {name} VALUES ('7', 'a', {at(7)}, 'paid')"
    )
    expected = {day: day for day in days if day not in (3, 9)} | {5: 29, 7: 7}
    assert stored == sorted(expected.items())

    # The newest day is emptied too, while the oldest is purged and keeps its event.
    stored, fetched = ingest(
        f"UPDATE {name} SET at = {at(27)} WHERE who = '5'; DELETE FROM {name} WHERE who = '1'"
    )
    assert stored == sorted((expected | {5: 27}).items())
    assert fetched <= 10 or not is_digested
    again, fetched = ingest()
    assert again == stored
    assert fetched <= 3 or not is_digested  # the undated row, and two beside the purged day


@pytest.mark.long
def test_a_query_is_digested_and_a_forgotten_day_can_come_back(tmp_path, capsys, on_postgres):
    path, login, _ = on_postgres
    query = {
        "query": "SELECT n::text AS who, 'a' AS sku, date '2024-03-01' - 1 + n AS at FROM days"
    }
    project = make_project(
        tmp_path, events={"path": path, "database": login | query, "columns": COLUMNS}
    )
    ingest = partial(after, on_postgres, project, capsys)
    stored, _ = ingest("CREATE TABLE days AS SELECT generate_series(1, 5) AS n")
    assert ingest() == (stored, 0)
    assert nightrec(project, "forget", "query/2024-03-03") == 0
    assert ingest()[0] == [each for each in stored if each != (3, 3)]
    (project.config.home_path / FORGOTTEN).unlink()
    assert ingest()[0] == stored


@pytest.mark.long
def test_the_machines_zone_moves_no_time_of_mysql(tmp_path, on_mysql):
    on_mysql[2](
        "CREATE TABLE zones (who text, sku text, at datetime, paid timestamp null);"
        "INSERT INTO zones VALUES ('1', 'a', '2024-03-09 00:30', '2024-03-09 00:30')"
    )
    for column in ("at", "paid"):
        (folder := tmp_path / column).mkdir()
        project = project_on(on_mysql, folder, "zones", columns=COLUMNS | {"time": column})
        machine = os.environ | {"TZ": "America/Los_Angeles"}
        subprocess.run(command_line(project, "ingest"), env=machine, check=True)
        assert rows(project, "events", "event_time") == [
            (datetime(2024, 3, 8, 15, 30, tzinfo=UTC),)
        ]


def test_mysqls_own_driver_is_told_to_use_a_cursor():
    """Only then does Connector/J keep to the fetch size. No package of it is there to test with."""
    assert dialect_of("jdbc:mysql://db/shop").options == {"useCursorFetch": "true"}


@pytest.mark.long
def test_a_database_with_no_dialect_is_sent_no_time_and_read_whole(tmp_path, spark, capsys):
    """Oracle would refuse Spark's literal of a time. Derby, which Spark ships, stands in for it."""
    path = "jdbc:derby:memory:shop;create=true"
    java = spark._jvm
    java.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    statement = java.java.sql.DriverManager.getConnection(path).createStatement()
    server = path, {}, statement.execute
    statement.execute("CREATE TABLE orders (who int, sku varchar(9), created timestamp)")
    columns = COLUMNS | {"time": "created"}
    project = project_on(server, tmp_path, "orders", columns=columns, look_back_days=2)
    values = ", ".join(f"({day}, 'a', '2024-03-0{day} 00:30:00')" for day in (1, 2, 9))
    after(server, project, capsys, f"INSERT INTO orders VALUES {values}")
    assert after(server, project, capsys, "DELETE FROM orders WHERE who = 2") == (
        [(1, 1), (9, 9)],
        2,
    )


@pytest.mark.long
def test_a_table_of_orders_is_read_beside_files_and_a_delta_table(on_postgres, tmp_path):
    path, login, execute = on_postgres
    execute(
        'CREATE TABLE beside ("Who" int, sku text, at timestamp, total numeric);'
        "INSERT INTO beside VALUES (1, 'mug', '2024-03-01 10:00', 4.5)"
    )
    write_deltalake(tmp_path / "app", pa.table({"Who": [3], "sku": ["tea"], "at": ["2024-03-02"]}))
    database = {"path": path, "database": login | {"table": "beside"}, "value": "total"}
    sources = {"orders": database, "web": {"path": "web"}, "app": {"path": "app"}}
    events = [{"name": name, "columns": COLUMNS} | each for name, each in sources.items()]
    files = {"web/1.csv": "Who,sku,at\n2,pot,2024-03-01 11:00\n"}
    project = make_project(tmp_path, files, events=events)
    assert nightrec(project, "ingest") == 0
    execute("UPDATE beside SET sku = 'cup'")
    assert nightrec(project, "ingest") == 0
    found = rows(project, "events", "source", "user_id", "item_id")
    assert found == [("app", "3", "tea"), ("orders", "1", "cup"), ("web", "2", "pot")]
