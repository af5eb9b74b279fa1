"""Erasures in the packed homes of the releases, whose versions carry code of their own."""

import os
from itertools import count

import mlflow
import pandas as pd
import pytest
from deltalake import DeltaTable
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from models.artifacts import load_model
from pipeline.config import load_config
from pipeline.maintenance.erasure import erase
from pipeline.migration import migrate
from pipeline.project import Project
from pipeline.releases.erased_users import erasures_digest
from pipeline.releases.registry import Registry, on_this_disk
from tests.compatibility.make_project import ERASED
from tests.compatibility.released_home import packed_home
from tests.projects import nightrec, record, rows, table
from tests.traces import traces

USER, FIRST, SECOND = "u0001", "2025-03-27", "2025-03-28"


def opened(release, folder):
    return Project(load_config(packed_home(release, folder) / "nightrec.yaml"))


def stored_models(project):
    files = project.config.home_path.glob("mlflow/**/bundle/**/*.*")
    return {path.relative_to(project.config.home_path): path.read_bytes() for path in files}


@pytest.mark.long
def test_no_file_holds_the_user_and_old_versions_score_the_others(release, tmp_path):
    project = opened(release, tmp_path)
    home = project.config.home_path
    for left in (
        "airflow/commands.log.1",
        "airflow/logs/dag_id=nightrec_nightly/task_id=ingest/attempt=1.log",
        "servers/scheduler.log",
        "reports/.0a1b.partial",
        f"nights/{FIRST}/checkpoints/ssept/0a1b/fit.partial",
        f"nights/{FIRST}/backtest/ssept-0a1b/fit/users.json",
        "mlflow/artifacts/models/m-killed/artifacts/artifacts/bundle/ssept/fit/users.json",
        "mlflow/artifacts/0a1b/artifacts/report/.artifact.uploading.x",
        "staging/0a1b/rows.csv",
    ):
        project.storage.write(left, f"cut short: {USER},sku001\n".encode())
    assert nightrec(project, "erase", USER) == 0
    assert traces(home, USER) == []
    assert not list(home.glob("nights/**/*.safetensors"))
    assert nightrec(project, "doctor", "--deep") == 0

    histories = table(project, "sequences").astype({"date": str}).query("date == @FIRST")
    for model in ("ssept", "purs", "blend"):
        now = mlflow.pyfunc.load_model(f"models:/demo-{model}/1").predict(histories)
        before = pd.read_parquet(tmp_path / f"predicted-{model}.parquet").query("user_id != @USER")
        same = before.merge(now, on=["user_id", "item_id"])
        assert len(now) == len(before)
        # The blend has lost one or two of its 40 neighbours.
        assert len(same) >= len(before) * (0.9 if model == "blend" else 1)


@pytest.mark.slow
def test_bare_hashes_keep_their_users_out_and_can_no_longer_be_tested(tmp_path):
    project = opened("1f02be3", tmp_path)
    home = project.config.home_path
    assert {key.split("/")[0] for key in traces(home, ERASED)} == {"tables", "nights", "mlflow"}
    assert nightrec(project, "ingest", "--force") == 0
    assert traces(home, ERASED) == []
    assert len(rows(project, "erased", "user_hash")) == 1
    # The night after that erasure is still one to start warm from.
    assert record(project, SECOND, "train-ssept")["lineage"]["erased"] == erasures_digest(project)
    assert DeltaTable(home / "tables/erased").metadata().configuration["nightrec.format"] == "3"
    assert nightrec(project, "doctor", "--deep") == 0


@pytest.mark.long
def test_an_erasure_that_dies_between_two_files_leaves_versions_whole(tmp_path, monkeypatch):
    undisturbed, project = (opened("c7531cd", tmp_path / name) for name in ("one", "other"))
    assert nightrec(undisturbed, "erase", USER, "u0002") == 0
    migrate(project)
    store = LocalArtifactRepository.log_artifact
    for dies_at in (3, 4, 5):
        calls = count(1)

        def store_or_die(*arguments, calls=calls, dies_at=dies_at):
            if next(calls) >= dies_at:
                raise OSError("killed")
            store(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(LocalArtifactRepository, "log_artifact", store_or_die)
            with pytest.raises(OSError, match="killed"):
                list(erase(project, [USER]))
        for folder in project.config.home_path.glob("mlflow/**/bundle/purs/fit"):
            load_model(folder)
    assert nightrec(project, "erase", USER, "u0002") == 0
    assert stored_models(project) == stored_models(undisturbed)


@pytest.mark.slow
def test_an_erasure_hides_no_damage_and_leaves_no_user_in_a_damaged_version(tmp_path, capsys):
    project = opened("c7531cd", tmp_path)
    registry = Registry(project)
    flipped, cut = (
        on_this_disk(registry.location(m, "1"), tmp_path) / m / "fit" for m in ("ssept", "purs")
    )
    content = (flipped / "weights.safetensors").read_bytes()
    (flipped / "weights.safetensors").write_bytes(content[:-4] + b"\1\1\1\1")
    os.truncate(cut / "weights.safetensors", 100)
    assert nightrec(project, "erase", USER) == 0
    assert traces(project.config.home_path, USER) == []
    registry.delete(registry.find("purs", "1"))
    capsys.readouterr()
    assert nightrec(project, "doctor", "--deep") != 0
    assert f"{flipped.parent} is damaged" in "".join(capsys.readouterr())
