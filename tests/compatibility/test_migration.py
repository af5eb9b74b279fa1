"""The first commands on a released home, each on its own copy of the packed one."""

import json
import os
import random
import subprocess
import time
from itertools import count

import pytest
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from pipeline.config import load_config
from pipeline.migration import migrate
from pipeline.project import Project
from pipeline.runtime.storage import Storage
from pipeline.tables.declarations import RECOMMENDATIONS
from pipeline.tables.delta import Tables
from tests.compatibility.released_home import packed_home
from tests.projects import LIST, command_line, nightrec, record, rows, status, table

pytestmark = pytest.mark.slow
FIRST, SECOND = "2025-03-27", "2025-03-28"


WRITES = {
    Tables: ("commit",),
    Storage: ("write", "delete"),
    LocalArtifactRepository: ("log_artifact", "log_artifacts", "delete_artifacts"),
}


class Killed(BaseException):
    pass


def opened(release, folder):
    return Project(load_config(packed_home(release, folder) / "nightrec.yaml"))


@pytest.fixture
def old(tmp_path):
    return opened("c7531cd", tmp_path)


def all_that_is_stored(project):
    """Each table's rows, and the bytes of the records and the versions."""
    home = project.config.home_path
    names = sorted(path.name for path in (home / "tables").iterdir())
    tables = {name: sorted(map(str, table(project, name).values.tolist())) for name in names}
    paths = [*home.glob("nights/**/*.*"), *home.glob("mlflow/artifacts/**/*.*")]
    return tables | {path.relative_to(home): path.read_bytes() for path in paths if path.is_file()}


def dies_before_a_write(project, number):
    calls = count()
    with pytest.MonkeyPatch.context() as patch:
        for kind, name in ((kind, name) for kind, names in WRITES.items() for name in names):

            def write(*arguments, own=getattr(kind, name), **options):  # noqa: B008
                if next(calls) >= number:
                    raise Killed
                return own(*arguments, **options)

            patch.setattr(kind, name, write)
        try:
            migrate(Project(project.config))
        except Killed:
            return True
    return False


def kill_once_there_is(project, key):
    with subprocess.Popen(command_line(project, "status")) as process:
        while process.poll() is None and not project.storage.find(key):
            time.sleep(0.005)
        process.kill()


@pytest.mark.long
def test_a_migration_that_is_killed_again_and_again_ends_as_an_undisturbed_one(release, tmp_path):
    undisturbed, project = (opened(release, tmp_path / name) for name in ("one", "other"))
    for each in (undisturbed, project):
        each.storage.write("keys/erasure.key", b"ab" * 32)
    migrate(undisturbed)
    kill_once_there_is(project, "tables/live_default")
    assert not project.storage.find("format.json")
    chance = random.Random(0)
    deaths = next(n for n in count() if not dies_before_a_write(project, chance.randint(1, 14)))
    assert deaths > 5
    assert all_that_is_stored(project) == all_that_is_stored(undisturbed)
    assert nightrec(project, "doctor", "--deep") == 0

    before = all_that_is_stored(project)
    project.storage.delete("format.json")
    migrate(project)
    assert all_that_is_stored(project) == before


@pytest.mark.long
def test_a_night_that_was_under_way_goes_on(release, tmp_path):
    project = opened(release, tmp_path)
    for step in ("evaluate", "promote", "publish", "report"):
        project.storage.delete(f"nights/{SECOND}/{step}.json")
    trained = record(project, SECOND, "train-ssept")["stages"]
    for step in ("evaluate", "promote", "publish"):
        assert nightrec(project, step, "--date", SECOND) == 0
    assert record(project, SECOND, "train-ssept")["stages"] == trained
    assert record(project, SECOND, "publish")["live"]
    assert nightrec(project, "doctor", "--deep") == 0


def test_damaged_events_wait_for_their_repair_and_keep_nothing_else_waiting(old, capsys):
    os.truncate(next(old.config.home_path.glob("tables/events/load=*/*.parquet")), 0)
    assert nightrec(old, "rollback") == 0
    assert old.storage.read_json("format.json")["pending"] == ["events"]
    assert nightrec(old, "ingest", "--force") == 0
    assert status(old, capsys)["live_date"] == FIRST
    assert old.storage.read_json("format.json")["pending"] == []


def test_a_newer_home_is_refused(old, capsys):
    old.storage.write("format.json", json.dumps({"format": 4}).encode())
    assert nightrec(old, "status") == 2
    assert "Upgrade nightrec" in capsys.readouterr().err


def test_each_night_that_was_live_enters_the_ledger_with_its_lists(old):
    lists = [row for row in rows(old, "recommendations", "date", *LIST) if row[1] == "blend"]
    for _ in range(2):
        assert nightrec(old, "prune") == 0
        entries = sorted(set(rows(old, "releases", "entry", "action", "release")))
        assert entries == [(1, "promote", 1), (2, "promote", 2), (3, "serve", 0), (4, "serve", 0)]
        assert rows(old, "served", "date", *LIST) == lists


def test_a_rollback_after_an_erasure_changes_live(old, capsys):
    assert (nightrec(old, "erase", "u0001"), nightrec(old, "rollback")) == (0, 0)
    assert {str(day) for (day,) in rows(old, "live", "date")} == {FIRST}
    assert status(old, capsys)["behind"] == []


def test_lists_that_only_live_still_holds_are_kept(old):
    before = rows(old, "live", *LIST)
    old.tables.write(RECOMMENDATIONS, RECOMMENDATIONS.schema.empty_table(), [SECOND])
    old.tables.vacuum(RECOMMENDATIONS, days=0)
    assert nightrec(old, "prune") == 0
    assert rows(old, "live", *LIST) == before
    assert set(before) < set(rows(old, "served", *LIST))


def test_a_damaged_live_is_kept_while_its_commits_are_the_ledger(old, capsys):
    os.truncate(commit := max(old.config.home_path.glob("tables/live/_delta_log/*.json")), 0)
    assert nightrec(old, "prune") == 1
    assert "Restore it from a backup" in capsys.readouterr().err
    assert commit.exists()
