"""What an erasure leaves in the tables and logs of a home that has trained nothing."""

import json
import shutil
import stat

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from pipeline.maintenance.log_lines import blank_log_lines
from pipeline.tables.declarations import USERS
from pipeline.tables.erased import Erased, add_erased
from pipeline.tables.log_statistics import remove_statistics
from tests.projects import HEADER, empty_mlflow, make_project, nightrec, rows
from tests.traces import traces

USER, KEY = "zelda-4711", "keys/erasure.key"
EVENTS = HEADER + "".join(f"{user},tea,2025-01-01,5\n" for user in ("ann", "bob", USER))


def erased_in(folder, user):
    project = make_project(folder, {"events/a.csv": EVENTS})
    add_erased(project.tables, [user], project.today())
    return project


def test_each_home_has_its_own_hashes_and_a_key_that_only_writers_read(tmp_path):
    one, other = (erased_in(tmp_path / name, USER) for name in ("one", "other"))
    assert rows(one, "erased", "user_hash") != rows(other, "erased", "user_hash")
    assert not traces(one.config.home_path, USER)
    assert not traces(one.config.home_path / "tables", one.storage.read(KEY).decode().strip())
    assert not one.storage.path(KEY).stat().st_mode & stat.S_IROTH
    assert [Erased.of(one.tables).has(user) for user in (USER, "ann")] == [True, False]


@pytest.mark.slow
def test_a_moved_home_keeps_them_out_and_a_lost_or_wrong_key_stops_ingest(tmp_path, capsys):
    first = make_project(tmp_path / "first", {"events/a.csv": EVENTS})
    first.storage.write("mlflow/mlflow.db", empty_mlflow())
    assert nightrec(first, "erase", USER) == 0
    project = make_project(shutil.move(tmp_path / "first", tmp_path / "moved"))
    key = project.storage.read(KEY)
    project.storage.delete(KEY)
    for _ in ("lost", "wrong"):
        for command in (["ingest"], ["erase", "ann"]):
            assert nightrec(project, *command) == 1
            assert "erasure.key is damaged or missing" in capsys.readouterr().err
        project.storage.write(KEY, b"0" * 64)
    assert nightrec(project, "doctor", "--deep") != 0
    assert "erasure.key" in "".join(capsys.readouterr())
    project.storage.write(KEY, key)
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id") == [("ann",), ("bob",)]


def test_statistics_of_another_tool_leave_the_log_and_its_checkpoint(tmp_path):
    project = make_project(tmp_path)
    tables, path = project.tables, project.tables.path(USERS)
    for user in ("ann", USER):
        tables.append(USERS, pa.Table.from_pylist([{"user_id": user}], USERS.schema))
    DeltaTable(path).optimize.compact()
    tables.clean_log(USERS)
    tables.write(USERS, pa.Table.from_pylist([{"user_id": "ann"}], USERS.schema))
    tables.vacuum(USERS, days=0)
    assert {key.rpartition(".")[2] for key in traces(path, USER)} == {"json", "parquet"}
    remove_statistics(path)
    assert not traces(path, USER)
    tables.append(USERS, pa.Table.from_pylist([{"user_id": "bob"}], USERS.schema))
    assert rows(project, "users", "user_id") == [("ann",), ("bob",)]


def test_log_lines_that_name_the_user_are_blanked_under_a_running_writer(tmp_path):
    user, log = 'zoë "7"', tmp_path / "airflow/logs/dag_id=a/attempt=1.log"
    log.parent.mkdir(parents=True)
    named = [f"a,{user},tea", json.dumps({"event": f"row:\n{user}"}), "GET /?q=zo%C3%AB%20%227%22"]
    kept = ["started", f"x{user} is another"]
    with log.open("a", encoding="utf-8") as writer:
        print(*kept, *named, sep="\n", file=writer, flush=True)
        assert [blank_log_lines(tmp_path, [user]) for _ in range(2)] == [3, 0]
        print("ended", file=writer)
    lines = [line.rstrip() for line in log.read_text("utf-8").splitlines()]
    assert lines == [*kept, *["[erased]"] * 3, "ended"]
