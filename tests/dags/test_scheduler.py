"""`nightrec up`: a real scheduler on PostgreSQL, and both UIs in a browser."""

import re
import signal
import subprocess
from datetime import date
from types import SimpleNamespace

import psutil
import psycopg
import pytest
import requests

from pipeline.releases.experiment import runs_page
from pipeline.releases.ledger import live_date
from pipeline.releases.registry import Registry
from pipeline.runtime.logs import LOG_BYTES
from pipeline.steps.graph import plan
from pipeline.tables.declarations import SEQUENCES
from tests.projects import (
    NEXT_NIGHT,
    ONE_NETWORK,
    command_line,
    lists_of,
    make_shop,
    nightrec,
    status,
)
from tests.servers import PASSWORD, browser_page, free_port, running, wait_until

pytestmark = pytest.mark.long

# Berlin's clocks went forward on the 30th.
FIRST, LAST = "2025-03-29", "2025-03-30"
SETTINGS = {"models": ONE_NETWORK, "timezone": "Europe/Berlin"}
BACKFILL = "backfill", "--from", FIRST, "--to", LAST


@pytest.fixture(scope="module")
def forwards(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("forwards"), **SETTINGS)
    assert nightrec(project, *BACKFILL) == 0
    assert len({row[0] for row in lists_of(project)}) == 2
    return lists_of(project)


@pytest.mark.parametrize("flags", [["--backwards"], ["--parallel", 2]])
def test_any_order_gives_the_same_rows(tmp_path, forwards, flags):
    project = make_shop(tmp_path, **SETTINGS)
    assert nightrec(project, *BACKFILL, *flags) == 0
    assert lists_of(project) == forwards


@pytest.fixture(scope="module")
def up(tmp_path_factory, postgres):
    """One `nightrec up` for all the tests below, on a project whose night of the 27th is live."""
    with psycopg.connect(postgres, autocommit=True) as server:
        server.execute("CREATE DATABASE airflow")
    url = postgres.removesuffix("postgres") + "airflow"
    project = make_shop(
        tmp_path_factory.mktemp("up"),
        **SETTINGS,
        airflow={"port": free_port(), "database": "${AIRFLOW_URL}", "delay_hours": 48},
        mlflow={"port": free_port()},
    )
    # Before the backfills' days, so that those would go live if they were not a backfill.
    assert nightrec(project, "run", "--date", "2025-03-27") == 0
    project.storage.write("servers/scheduler.log", b"why it stopped\n")
    project.storage.write("servers/api-server.log", b"." * LOG_BYTES)

    def ask(query):
        with psycopg.connect(url) as database:
            return database.execute(query).fetchall()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_URL", url)
        with running(command_line(project, "up"), stderr=subprocess.PIPE, text=True) as process:
            assert any("sign in as" in line for line in process.stderr)
            waiting = "SELECT task_id FROM task_instance WHERE state = 'up_for_reschedule'"
            assert wait_until(lambda: ask(waiting), pause=1) == [("wait_for_input",)]
            ((waiting_run,),) = ask("SELECT run_id FROM dag_run WHERE dag_id = 'nightrec_nightly'")
            assert waiting_run == f"scheduled__night_of_{project.yesterday()}"
            keys = project.storage.read_json("servers/credentials.json")
            login = {"username": keys["user"], "password": keys["password"]}
            yield SimpleNamespace(project=project, process=process, ask=ask, login=login)


def last_backfill(up):
    """Wait for the newest backfill to end. Returns its runs' states and params."""
    wait_until(lambda: not up.ask("SELECT FROM backfill WHERE completed_at IS NULL"), 900, pause=1)
    newest = "(SELECT max(id) FROM backfill)"
    return up.ask(f"SELECT state, conf FROM dag_run WHERE backfill_id = {newest}")


def test_the_form_as_it_opens_builds_the_typed_day_and_trains_nothing(up):
    url = f"http://127.0.0.1:{up.project.config.airflow.port}"
    assert requests.get(f"{url}/api/v2/dags", timeout=60).status_code == 401
    with browser_page(timezone_id="America/New_York") as page:
        page.set_default_timeout(120_000)
        page.goto(f"{url}/dags/nightrec_nightly")
        for name, value in up.login.items():
            page.fill(f"[name={name}]", value)
        page.click("[type=submit]")
        page.get_by_text("train_ssept").first.wait_for()
        page.get_by_test_id("trigger-dag-button").first.click()
        form = page.get_by_role("dialog")
        form.get_by_text("Backfill", exact=True).click()
        for end in (0, 1):
            form.get_by_test_id("datetime-input").nth(end).click()
            page.locator("[placeholder='YYYY/MM/DD']:visible").last.fill("2025/03/28")
            form.get_by_text("Date Range").click()  # closes the calendar
        form.get_by_text("1 run will be triggered").wait_for()
        form.get_by_text("a backfill only prepares data").first.wait_for()
        with page.expect_response("**/api/v2/backfills") as response:
            form.get_by_role("button", name="Run Backfill").click()
        assert response.value.ok
    assert [state for state, _ in last_backfill(up)] == ["success"]
    assert date(2025, 3, 28) in up.project.days_in(SEQUENCES)
    assert not up.project.storage.find("nights/2025-03-28/train*")
    assert not lists_of(up.project, "2025-03-28")


def test_a_scheduler_backfills_the_same_rows_and_leaves_production(up, forwards, capsys):
    before = status(up.project, capsys)
    create = f"backfill create --dag-id nightrec_nightly --from-date {LAST} --to-date {LAST}"
    assert nightrec(up.project, "airflow", *create.split(), '--dag-run-conf={"mode": "full"}') == 0
    assert [state for state, _ in last_backfill(up)] == ["success"]
    assert lists_of(up.project, LAST) == [row for row in forwards if str(row[0]) == LAST]
    assert up.ask("SELECT count(*) FROM asset_event") == [(0,)]
    after = status(up.project, capsys)
    assert (after["live_date"], after["champions"]) == (before["live_date"], before["champions"])


def test_a_whole_night_runs_under_the_scheduler_and_each_task_says_what_it_did(up):
    url, api = f"http://127.0.0.1:{up.project.config.airflow.port}", requests.Session()
    token = api.post(f"{url}/auth/token", json=up.login).json()["access_token"]
    api.headers["Authorization"], runs = (
        f"Bearer {token}",
        f"{url}/api/v2/dags/nightrec_nightly/dagRuns",
    )

    def log_of(run, task):
        found = api.get(f"{runs}/{run}/taskInstances/{task}/logs/1").json()["content"]
        return "\n".join(line["event"] for line in found)

    waiting = f"scheduled__night_of_{up.project.yesterday()}"
    assert "after airflow.delay_hours" in log_of(waiting, "wait_for_input")
    assert api.patch(f"{runs}/{waiting}", json={"state": "failed"}).ok
    run = api.post(runs, json={"logical_date": None}).json()["dag_run_id"]
    wait_until(lambda: api.get(f"{runs}/{run}").json()["end_date"], 1200, pause=2)
    tasks = api.get(f"{runs}/{run}/taskInstances").json()["task_instances"]
    others = {each["task_id"]: each["state"] for each in tasks if each["state"] != "success"}
    assert others == {"publish_champion": "skipped"}
    assert f"builds the night of {NEXT_NIGHT}" in log_of(run, "date")
    for step in plan(up.project.config)[1:]:
        assert re.search(r" took [\d.]+ s: ", log_of(run, step.id))
    assert str(live_date(up.project)) == NEXT_NIGHT


def test_mlflow_shows_the_champion_to_those_who_sign_in(up):
    url = f"http://127.0.0.1:{up.project.config.mlflow.port}"
    assert requests.get(url, timeout=60).status_code == 401
    with browser_page(http_credentials=up.login) as page:
        page.goto(f"{url}/#/models/demo-blend")
        page.get_by_text("champion").first.wait_for(timeout=120_000)
        page.goto(url + runs_page(Registry(up.project).experiment_id))
        page.get_by_text("2025-03-27 blend").first.wait_for(timeout=120_000)


def test_up_keeps_and_rotates_its_logs_and_masks_the_password(up):
    servers = up.project.storage.path("servers")
    earlier, *later = (servers / "scheduler.log").read_text().splitlines()
    assert (earlier, bool(later)) == ("why it stopped", True)
    assert (servers / "api-server.log.1").stat().st_size == LOG_BYTES
    assert 0 < (servers / "api-server.log").stat().st_size < LOG_BYTES
    assert not [path for path in servers.glob("*.log") if PASSWORD in path.read_text()]


def test_up_listens_on_loopback_and_leaves_no_process(up):
    """This one stops `up`, so it comes last."""
    config, family = up.project.config, psutil.Process(up.process.pid).children(recursive=True)
    listening = {
        c.laddr
        for c in psutil.net_connections()
        if c.status == "LISTEN" and c.pid in {p.pid for p in family}
    }
    assert listening == {("127.0.0.1", port) for port in (config.airflow.port, config.mlflow.port)}
    up.process.send_signal(signal.SIGTERM)
    assert up.process.wait() == 0
    assert not [each for each in family if each.is_running() and each.status() != "zombie"]
