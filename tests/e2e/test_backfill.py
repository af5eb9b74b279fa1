"""Backfills by the command line. tests/dags/test_scheduler.py sets them beside Airflow's."""

import os
from functools import partial

import pytest

from tests.projects import (
    HEADER,
    NO_NETWORK,
    ONE_NETWORK,
    client,
    lists_of,
    make_project,
    make_shop,
    nightrec,
    printed,
    record,
    rows,
    status,
    table,
)

pytestmark = pytest.mark.slow


DAY = "2025-03-28"
LOG = HEADER + "".join(f"u{n % 5},i{n},2024-03-{n // 4 + 1:02},5\n" for n in range(40))


def everything_of(project):
    sequences = table(project, "sequences").set_index("user_id").item_ids.map(list).to_dict()
    similar = (
        rows(project, name, key, "rank", "similar_id")
        for name, key in (("similar_items", "item_id"), ("similar_users", "user_id"))
    )
    return lists_of(project), sequences, rows(project, "default_list", "rank", "item_id"), *similar


@pytest.mark.long
def test_later_events_change_nothing_and_late_ones_make_the_night_stale(tmp_path, capsys):
    project = make_shop(tmp_path, models=ONE_NETWORK)
    assert nightrec(project, "run", "--date", DAY) == 0
    before, header = everything_of(project), "user_id,item_id,timestamp,rating\n"
    best_seller = "".join(f"u{n:04},hit,2025-03-29 00:00:00,5\n" for n in range(200))
    (tmp_path / "data/events/later.csv").write_text(header + best_seller)
    assert nightrec(project, "run", "--date", DAY, "--force") == 0
    assert everything_of(project) == before
    assert status(project, capsys)["stale_nights"] == []

    (tmp_path / "data/events/late.csv").write_text(f"{header}u0001,late,{DAY} 23:59:59,5\n")
    assert nightrec(project, "ingest") == 0
    assert status(project, capsys)["stale_nights"] == [DAY]
    assert "stale" in printed(project, capsys, "backfill", "--from", DAY, "--to", DAY, "--dry-run")


@pytest.mark.long
def test_scoring_takes_the_newest_version_that_the_date_allows(tmp_path, capsys):
    project = make_project(tmp_path, {"events/1": LOG}, models=NO_NETWORK)
    backfill = (
        "backfill",
        "--from",
        "2024-03-06",
        "--to",
        "2024-03-09",
        "--mode",
        "score",
        "--train-every",
        2,
    )
    assert printed(project, capsys, *backfill, "--dry-run").split()[1::7] == ["full", "score"] * 2
    assert not (project.config.home_path / "tables").exists()

    assert nightrec(project, *backfill, "--backwards") == 0
    trained_on = [
        record(project, f"2024-03-0{day}", "publish")["release_date"][-1] for day in "6789"
    ]
    assert trained_on == list("6688")
    assert len(client(project).search_model_versions()) == 2 * 2
    assert (status(project, capsys)["live_date"], status(project, capsys)["champions"]) == (
        None,
        {},
    )

    assert nightrec(project, *backfill) == 0
    assert all(
        "skipped" in line or "no new" in line for line in capsys.readouterr().err.splitlines()
    )
    assert nightrec(project, "run", "--date", "2024-03-05", "--mode", "score") == 2


def test_a_failed_day_stops_no_other_and_sends_its_alert(tmp_path, capsys, hook):
    project = make_project(tmp_path, {"events/1": LOG}, alerts={"webhook": hook[0]})
    assert (
        nightrec(
            project, "backfill", "--from", "2024-02-29", "--to", "2024-03-01", "--mode", "data"
        )
        == 3
    )
    assert "1 of 2 nights failed" in capsys.readouterr().err
    assert {str(day) for (day,) in rows(project, "sequences", "date")} == {"2024-03-01"}
    (alert,) = hook[1]
    assert [alert[key] for key in ("date", "step", "check", "seen")] == [
        "2024-02-29",
        "validate",
        "events",
        0,
    ]


def test_days_that_a_killed_worker_leaves_are_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pipeline.maintenance.backfill.log_to_stderr", partial(os._exit, 9))
    project = make_project(tmp_path, {"events/1": LOG})
    days = "--from", "2024-03-08", "--to", "2024-03-09"
    assert nightrec(project, "backfill", *days, "--mode", "data", "--parallel", 2) == 1
    said = capsys.readouterr().err
    assert "2024-03-09: A worker was killed" in said
    assert "2 of 2 nights failed" in said
