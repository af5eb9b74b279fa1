"""`nightrec up`: a real scheduler on PostgreSQL, and both UIs in a browser."""

import json
import signal
import subprocess
from datetime import date

import psutil
import psycopg
import pytest
import requests

from tests.projects import (
    ONE_NETWORK,
    command_line,
    lists_of,
    make_shop,
    nightrec,
    status,
)
from tests.servers import PASSWORD, browser_page, free_port, running, wait_until

pytestmark = pytest.mark.slow

# Berlin's clocks went forward on the 30th.
FIRST, LAST = "2025-03-28", "2025-03-30"
SETTINGS = {"models": ONE_NETWORK, "timezone": "Europe/Berlin"}
BACKFILL = "backfill", "--from", FIRST, "--to", LAST


@pytest.fixture(scope="module")
def forwards(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("forwards"), **SETTINGS)
    assert nightrec(project, *BACKFILL) == 0
    assert len({row[0] for row in lists_of(project)}) == 3
    return lists_of(project)


@pytest.mark.parametrize("flags", [["--backwards"], ["--parallel", 2]])
def test_any_order_gives_the_same_rows(tmp_path, forwards, flags):
    project = make_shop(tmp_path, **SETTINGS)
    assert nightrec(project, *BACKFILL, *flags) == 0
    assert lists_of(project) == forwards


def test_a_scheduler_backfills_the_same_rows_and_leaves_production(
    tmp_path, forwards, postgres, capsys, monkeypatch
):
    with psycopg.connect(postgres, autocommit=True) as server:
        server.execute("CREATE DATABASE airflow")
    url = postgres.removesuffix("postgres") + "airflow"
    monkeypatch.setenv("AIRFLOW_URL", url)
    ports = {"airflow": free_port(), "mlflow": free_port()}
    airflow = {"port": ports["airflow"], "database": "${AIRFLOW_URL}", "delay_hours": 48}
    project = make_shop(tmp_path, **SETTINGS, airflow=airflow, mlflow={"port": ports["mlflow"]})
    # Before the backfill's days, so that those would go live if they were not a backfill.
    assert nightrec(project, "run", "--date", "2025-03-27") == 0
    before, servers = status(project, capsys), project.config.home_path / "servers"

    def ask(query):
        with psycopg.connect(url) as database:
            return database.execute(query).fetchall()

    with running(command_line(project, "up"), stderr=subprocess.PIPE, text=True) as up:
        assert any("sign in as" in line for line in up.stderr)
        waiting = "SELECT task_id FROM task_instance WHERE state = 'up_for_reschedule'"
        assert wait_until(lambda: ask(waiting), pause=1) == [("wait_for_input",)]
        create = (
            "backfill",
            "create",
            "--dag-id",
            "nightrec_nightly",
            "--from-date",
            FIRST,
            "--to-date",
            LAST,
        )
        assert nightrec(project, "airflow", *create) == 0
        runs = "SELECT state FROM dag_run WHERE run_type = 'backfill'"
        wait_until(lambda: set(ask(runs)) <= {("success",), ("failed",)}, 1200, pause=2)
        assert ask(runs) == [("success",)] * 3
        assert ask("SELECT count(*) FROM asset_event") == [(0,)]

        family = psutil.Process(up.pid).children(recursive=True)
        listening = [
            c.laddr
            for c in psutil.net_connections()
            if c.status == "LISTEN" and c.pid in {p.pid for p in family}
        ]
        assert set(listening) == {("127.0.0.1", port) for port in ports.values()}
        look_at_both_uis(ports, json.loads((servers / "credentials.json").read_text()), tmp_path)
        up.send_signal(signal.SIGTERM)
        assert up.wait() == 0
        assert not [each for each in family if each.is_running() and each.status() != "zombie"]

    assert [row for row in lists_of(project) if row[0] > date(2025, 3, 27)] == forwards
    after = status(project, capsys)
    assert (after["live_date"], after["champions"]) == (before["live_date"], before["champions"])
    assert not [path for path in servers.glob("*.log") if PASSWORD in path.read_text()]


def look_at_both_uis(ports, keys, folder):
    airflow, mlflow = (f"http://127.0.0.1:{port}" for port in ports.values())
    for url in (f"{airflow}/api/v2/dags", mlflow):
        assert requests.get(url, timeout=60).status_code == 401
    with browser_page() as page:
        page.set_default_timeout(120_000)
        page.goto(f"{airflow}/dags/nightrec_nightly")
        page.fill("[name=username]", keys["user"])
        page.fill("[name=password]", keys["password"])
        page.click("[type=submit]")
        page.get_by_text("train_ssept").first.wait_for()
        page.screenshot(path=folder / "airflow.png")

        login = {"username": keys["user"], "password": keys["password"]}
        page = page.context.browser.new_page(http_credentials=login)
        page.goto(f"{mlflow}/#/models/demo-blend")
        page.get_by_text("champion").first.wait_for(timeout=120_000)
        page.screenshot(path=folder / "mlflow.png")
