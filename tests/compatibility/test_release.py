"""The two promises: what was written against a release, or stored by one, keeps working.

The tests follow each other, as the project's nights do.
"""

import json
import subprocess
import sys
from datetime import date

import mlflow
import numpy as np
import pandas as pd
import pytest

from models.artifacts import load_model
from pipeline.cli import cli
from pipeline.migration import migrate
from pipeline.releases.registry import Registry
from pipeline.runs.context import Night
from pipeline.scheduling.embedded import EmbeddedAirflow
from pipeline.scoring.arms import arms_of
from pipeline.scoring.training_data import load_data, sequence_files
from tests.compatibility.make_project import ERASED
from tests.models.examples import listed, rank
from tests.projects import LIST, client, nightrec, record, rows, status, table

pytestmark = pytest.mark.slow
FIRST, SECOND, THIRD, FOURTH = (f"2025-03-{day}" for day in range(27, 31))
TASKS = """
import json, runpy, sys
from airflow.sdk import DAG
found = (each for file in sys.argv[1:] for each in runpy.run_path(file).values())
print(json.dumps({each.dag_id: each.task_ids for each in found if isinstance(each, DAG)}))
"""


@pytest.fixture(scope="module")
def expected(released):
    return json.loads(released.config.resolve("expected.json").read_text())


def holds(now, before):
    """Whether all that was there still is. Keys may have been added."""
    if isinstance(before, dict):
        return all(key in now and holds(now[key], value) for key, value in before.items())
    return now == before


def test_every_table_exports_as_the_release_wrote_it(release, released, tmp_path):
    names = [path.name for path in (released.config.home_path / "tables").iterdir()]
    assert len(names) == {"c7531cd": 15, "1f02be3": 19}[release]
    for name, stored in {name: table(released, name) for name in names}.items():
        assert nightrec(released, "export", name, "--to", tmp_path / "out.parquet") == 0
        exported = pd.read_parquet(tmp_path / "out.parquet")
        if (release, name) == ("c7531cd", "releases"):  # it gains the nights that were live
            exported = exported.query("action != 'serve'")
        columns = stored.columns.drop("user_hash", errors="ignore")  # which has been keyed
        one, other = (sorted(map(str, e[columns].values.tolist())) for e in (stored, exported))
        assert one == other, name


def test_the_config_and_the_status_read_as_before(released, expected, capsys):
    for name in ("events", "items", "users"):  # an unset `nulls` is no longer an empty list
        expected["config"][name].pop("nulls", None)
    blend = expected["config"]["models"]["blend"]  # what was not set showed as it is in old models
    for name in ("surprises", "per_source", "windows"):
        blend.pop(name, None)
    expected["config"]["gates"]["actions"] |= {"collapse": "stop", "churn": "stop"}
    config = released.config.model_dump(mode="json")
    (config["events"],) = config["events"]  # one source is a list of one
    assert holds(config, expected["config"])
    del expected["status"]["age_days"]
    assert expected["status"]["live_date"] == SECOND
    assert holds(status(released, capsys), expected["status"] | {"failures": [], "behind": []})


def test_the_moved_home_is_whole(released):
    assert nightrec(released, "doctor", "--deep") == 0


def test_every_command_flag_and_choice_is_still_taken(expected):
    for name, flags in expected["commands"].items():
        options = cli.commands[name].params
        taken = {flag: each.type for each in options for flag in each.opts + each.secondary_opts}
        for flag, choices in flags.items():
            assert set(choices) <= set(getattr(taken[flag], "choices", ())), (name, flag)


@pytest.mark.parametrize("model", ["ssept", "purs", "popular", "blend"])
def test_an_old_version_predicts_the_same_rows(release, released, model):
    mlflow.set_tracking_uri(client(released).tracking_uri)
    mlflow.set_registry_uri(client(released).tracking_uri)
    histories = table(released, "sequences").astype({"date": str}).query("date == @FIRST")
    predicted = mlflow.pyfunc.load_model(f"models:/demo-{model}/1").predict(histories)
    before = pd.read_parquet(released.config.resolve(f"predicted-{model}.parquet"))
    one, other = (
        frame.sort_values(["user_id", "rank"], ignore_index=True) for frame in (predicted, before)
    )
    if (release, model) == ("1f02be3", "blend"):  # it has lost the erased user as a neighbour
        assert (one["item_id"] == other["item_id"]).mean() > 0.95
    else:
        pd.testing.assert_frame_equal(one, other, atol=1e-4)


def test_an_old_blend_keeps_a_part_of_its_list_on_todays_features(released, tmp_path):
    migrate(released)
    night, registry = Night(released, date.fromisoformat(FIRST)), Registry(released)
    data = load_data(released, sequence_files(night))
    models = {
        name: load_model(registry.fetch(name, "1", tmp_path) / name / "served")
        for name in ("ssept", "purs", "popular", "blend")
    }
    lists = rank(models.pop("blend").recounted(data), data, 10, **models)
    now = dict(zip(data.users.vocabulary.ids, listed(lists), strict=True))
    before = pd.read_parquet(released.config.resolve("predicted-blend.parquet"))
    kept = [row.item_id in now[row.user_id].split() for row in before.itertuples()]
    assert np.mean(kept) > 0.44  # its weights alone keep 0.4 of so flat a list, and chance 0.05


def test_copies_of_the_released_dag_files_still_import(release, released):
    if release == "c7531cd":
        pytest.skip("CHANGELOG.md says to copy these files again")
    files = sorted(released.config.resolve("dags").glob("[a-z]*.py"))
    environment = EmbeddedAirflow(released.config).environment
    printed = subprocess.check_output([sys.executable, "-c", TASKS, *files], env=environment)
    dags = json.loads(printed.splitlines()[-1])
    assert set(dags) == {"nightrec_nightly", "nightrec_prune", "nightrec_tune", "nightrec_study"}
    assert {"ingest", "train_ssept", "publish_champion", "alert"} < set(dags["nightrec_nightly"])


def test_the_public_names_run_the_next_night_and_it_starts_warm(released):
    from pipeline.config import load_config
    from pipeline.errors import GateError, InputError
    from pipeline.night import run_night
    from pipeline.project import Project

    releases = rows(released, "releases", "release", "action", "date", "model", "model_version")
    project = Project(load_config(released.config.file))
    assert run_night(project, date.fromisoformat(THIRD)).date == date.fromisoformat(THIRD)

    for model in ("ssept", "purs"):
        assert record(project, THIRD, f"train-{model}")["lineage"]["start"].startswith("warm")
    assert set(rows(project, "live", "date")) == {(date.fromisoformat(THIRD),)}
    now = rows(project, "releases", "release", "action", "date", "model", "model_version")
    assert set(releases) <= set(now)
    with pytest.raises(InputError):
        load_config("no such file.yaml")
    with pytest.raises(GateError):
        run_night(project, date(2020, 1, 1))


def test_a_user_whom_the_release_erased_stays_out(release, released):
    users = set(table(released, "events")["user_id"])
    assert (ERASED in users) == (release == "c7531cd")  # whose project erased nobody


def test_an_old_and_a_new_version_load_in_one_process(released):
    histories = table(released, "sequences").astype({"date": str}).query("date == @THIRD")
    loaded = [mlflow.pyfunc.load_model(f"models:/demo-blend/{version}") for version in (1, 3)]
    assert [len(each.predict(histories)) for each in loaded] == [10 * len(histories)] * 2


def test_a_rollback_to_an_old_night_whose_release_then_scores_while_pinned(released, capsys):
    lists = table(released, "recommendations").astype({"date": str}).query("date == @FIRST")
    experiment = released.config.experiment
    is_control = arms_of(experiment, lists["user_id"]) == "control" if experiment else False
    lists = lists[lists["model"] == np.where(is_control, "popular", "blend")]
    assert nightrec(released, "rollback", "--to", FIRST) == 0
    assert rows(released, "live", *LIST) == sorted(lists[list(LIST)].itertuples(index=False))

    assert nightrec(released, "run", "--date", FOURTH) == 0
    assert set(rows(released, "live", "date", "model_version")) == {
        (date.fromisoformat(FOURTH), "1")
    }
    assert status(released, capsys)["pinned"]
