"""The DAG, always in a process of its own, as Airflow keeps global state."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
import redis

from pipeline.config import load_config
from pipeline.project import Project
from pipeline.releases.ledger import live_date
from pipeline.scheduling.embedded import EmbeddedAirflow
from tests.projects import (
    HEADER,
    NO_NETWORK,
    make_project,
    make_shop,
    nightrec,
    record,
    rows,
    table,
)

DESCRIBE = """
import json, sys
from datetime import UTC, datetime
from types import SimpleNamespace as Run
from dags import experiments, prune
from dags.nightly import dag
from pipeline.scheduling.operators import SparkSubmitOperator, night_of
friday, monday = (datetime(2024, 3, day, 17, tzinfo=UTC) for day in (7, 10))
print(json.dumps({
    "id": dag.dag_id,
    "heavy": sorted({"pyspark", "torch", "mlflow", "great_expectations"} & set(sys.modules)),
    "others": {
        each.dag_id: all(task.retries and task.execution_timeout for task in each.tasks)
        for each in (experiments.tune, experiments.study, prune.dag)
    },
    "timetable": type(dag.timetable).__name__,
    "nights": [
        night_of(Run(run_type=kind, logical_date=friday, data_interval_end=monday), "Asia/Tokyo")
        for kind in ("manual", "backfill", "scheduled")
    ],
    "tasks": {task.task_id: {
        "spark": isinstance(task, SparkSubmitOperator),
        "pool": task.pool,
        "place": [task.queue, task.executor_config],
        "guarded": bool(task.retries and task.execution_timeout),
        "after": sorted(task.upstream_task_ids),
    } for task in dag.tasks},
}))
"""


@pytest.fixture(scope="module")
def airflow_of(tmp_path_factory):
    """Gives a project a copy of one prepared Airflow, as preparing is slow."""
    prepared = EmbeddedAirflow(make_project(tmp_path_factory.mktemp("prepared")).config)
    prepared.prepare()

    def copied(project):
        airflow = EmbeddedAirflow(project.config)
        shutil.copytree(prepared.home, airflow.home, symlinks=True)
        return airflow

    return copied


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    """A shop whose night of the 30th is live, and whose data of the 31st is ready."""
    folder = tmp_path_factory.mktemp("shop")
    project = make_shop(folder, models=NO_NETWORK)
    assert nightrec(project, "run", "--date", "2025-03-30") == 0
    assert nightrec(project, "run", "--mode", "data") == 0
    return folder


@pytest.fixture
def shop(two_nights, tmp_path):
    return shutil.copytree(two_nights, tmp_path / "shop")


def run_on_ready_data(airflow, dag, **params):
    """Whether the DAG's run succeeds. The data tasks are left to the demo: each starts a JVM."""
    done = "--mark-success-pattern=^(ingest|validate|clicks|sequences)$"
    return not airflow.call("dags", "test", dag, "2025-03-31", done, f"--conf={json.dumps(params)}")


def task_states(airflow):
    with closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
        found = database.execute("select task_id, state, try_number from task_instance").fetchall()
    return {task: (state, tries) for task, state, tries in found}


def test_policy(tmp_path):
    settings = {"queue": "gpus", "executor_config": {"gpus": 1}}
    project = make_project(tmp_path, airflow=settings, serving=[{"url": "${URL}"}])
    environment = EmbeddedAirflow(project.config).environment
    printed = subprocess.check_output([sys.executable, "-c", DESCRIBE], env=environment, text=True)
    dag = json.loads(printed.splitlines()[-1])
    tasks = dag.pop("tasks")
    assert dag == {
        "id": "nightrec_nightly",
        "heavy": [],
        "others": {"nightrec_tune": True, "nightrec_study": True, "nightrec_prune": True},
        "timetable": "NightlyTimetable",
        "nights": ["2024-03-08", "2024-03-08", "2024-03-10"],
    }
    assert all(task["guarded"] for task in tasks.values())
    on_spark = [name for name, task in tasks.items() if task["spark"]]
    assert on_spark == ["ingest", "validate", "clicks", "sequences", "publish", "publish_champion"]
    assert tasks["train_purs"]["place"] == list(settings.values())
    assert (tasks["export"]["after"], tasks["alert"]["after"]) == (
        ["publish", "publish_champion"],
        ["announce", "neighbours", "report"],
    )
    on_gpu = {name: task["after"] for name, task in tasks.items() if task["pool"] == "gpu"}
    assert on_gpu == {name: ["counts", "sequences"] for name in ("train_ssept", "train_purs")}
    assert tasks["train_blend"]["after"] == [
        "counts",
        "sequences",
        "train_purs",
        "train_ssept",
    ]


@pytest.mark.long
def test_the_wheel_runs_the_demos_dag_and_the_cli_finds_nothing_left_to_do(tmp_path):
    command = [
        "sh",
        Path(__file__).parents[2] / "scripts/check-install.sh",
        "wheel",
        tmp_path / "my demo",
    ]
    printed = subprocess.check_output(command, text=True)
    for words in (
        "generated shop log",
        "history",
        "Their list",
        "ndcg_at_10",
        "Where to look next",
    ):
        assert words in printed
    project = Project(load_config(tmp_path / "my demo/nightrec.yaml"))
    states = task_states(EmbeddedAirflow(project.config))
    assert states.pop("publish_champion")[0] == "skipped"
    assert set(states.values()) == {("success", 1)}
    (log,) = project.config.home_path.glob(
        "airflow/logs/*/run_id=manual*/task_id=sequences/*=1.log"
    )
    assert "the histories of 800 users" in log.read_text()
    assert "incubator" not in EmbeddedAirflow(project.config).log_file.read_text()
    assert len(table(project, "live")) == 800 * 10
    record = json.loads((project.config.home_path / "nights/2025-03-31/evaluate.json").read_text())
    ndcg = {model: each["metrics"]["ndcg_at_10"] for model, each in record["models"].items()}
    assert min(ndcg["ssept"], ndcg["purs"]) > ndcg["popular"]

    assert nightrec(project, "run") == 0
    assert set(rows(project, "recommendations", "model_version")) == {("1",)}


@pytest.mark.long
def test_a_failed_gate_is_not_retried_and_sends_one_alert(tmp_path, hook, airflow_of, capfd):
    files = {"events/1": HEADER + "ann,a,2024-03-09,5\n"}
    project = make_project(tmp_path, files, timezone="Asia/Tokyo", alerts={"webhook": hook[0]})
    airflow = airflow_of(project)
    assert airflow.call("dags", "test", "nightrec_nightly", "2024-03-08T00:00+09:00") == 1
    assert "The events gate blocked 2024-03-08" in "".join(capfd.readouterr())
    states = task_states(airflow)
    assert states["validate"] == ("failed", 1)
    assert states["publish"][0] == "upstream_failed"
    assert live_date(project) is None
    assert [(each["date"], each["step"], each["check"]) for each in hook[1]] == [
        ("2024-03-08", "validate", "events")
    ]


@pytest.mark.slow
def test_when_training_fails_the_champion_is_served_and_the_run_ends_red(
    shop, hook, redis_url, airflow_of
):
    project = make_shop(
        shop,
        models={"ssept": {"learning_rate": 1e30}},
        alerts={"webhook": hook[0]},
        airflow={"retries": 0},
        serving=[{"url": redis_url}],
    )
    airflow = airflow_of(project)
    assert not run_on_ready_data(airflow, "nightrec_nightly")
    assert set(rows(project, "live", "date", "model_version")) == {(date(2025, 3, 31), "1")}
    later = ("announce", "export", "neighbours", "report")
    assert [task_states(airflow)[task][0] for task in later] == ["success"] * 4
    assert record(project, "2025-03-31", "neighbours")["fingerprint"]
    assert [each["step"] for each in hook[1]] == ["train_ssept"]


@pytest.mark.long
def test_a_failed_report_does_not_keep_the_lists_from_the_stores(shop, hook, redis_url, airflow_of):
    project = make_shop(
        shop,
        models=NO_NETWORK,
        alerts={"webhook": hook[0]},
        airflow={"retries": 0},
        serving=[{"url": redis_url, "name": "unreported"}],
    )
    project.storage.path("reports/2025-03-31.html/in the way").mkdir(parents=True)
    airflow = airflow_of(project)
    assert not run_on_ready_data(airflow, "nightrec_nightly")
    states = [task_states(airflow)[task][0] for task in ("report", "export", "announce")]
    assert states == ["failed", "success", "success"]
    lists = redis.Redis.from_url(redis_url).hvals("unreported")
    assert [json.loads(each)[0]["date"] for each in lists] == ["2025-03-31"] * 120
    assert [each["step"] for each in hook[1]] == ["report"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("dag", "params", "logged"),
    [
        ("nightrec_tune", {"models": ["popular"], "trials": 2}, "popular trial 1"),
        ("nightrec_study", {"models": ["popular", "spr"], "seeds": 1}, "| spr |"),
    ],
)
def test_an_experiment_takes_its_params_and_publishes_nothing(
    shop, airflow_of, capfd, dag, params, logged
):
    project = make_shop(shop, airflow={"retries": 0})
    assert nightrec(project, "run", "--mode", "data") == 0  # or the task would start a JVM for it
    assert run_on_ready_data(airflow_of(project), dag, **params)
    assert logged in "".join(capfd.readouterr())
    assert live_date(project) == date(2025, 3, 30)


@pytest.mark.long
def test_prune_bounds_the_embedded_airflow(tmp_path, airflow_of):
    airflow = airflow_of(project := make_project(tmp_path))
    old, new = (airflow.home / f"logs/run_id={name}/attempt=1.log" for name in ("old", "new"))
    for path in (old, new):
        path.parent.mkdir(parents=True)
        path.touch()
    os.utime(old, (0, 0))
    with closing(sqlite3.connect(airflow.home / "airflow.db", isolation_level=None)) as database:
        database.execute("INSERT INTO log (dttm, event) VALUES ('2020-01-01 00:00:00', 'old')")
        assert nightrec(project, "prune") == 0
        assert not database.execute("SELECT * FROM log WHERE event = 'old'").fetchall()
    assert (old.parent.exists(), new.exists()) == (False, True)


@pytest.mark.long
def test_an_unscheduled_dag_starts_no_run_and_still_backfills(tmp_path):
    program = """
import pendulum
from airflow.timetables.base import TimeRestriction
from pipeline.scheduling.timetable import ByHandTimetable
timetable, day = ByHandTimetable("0 0 * * *", "UTC"), pendulum.datetime(2025, 3, 29)
scheduled, backfill = (
    timetable.next_dagrun_info(
        last_automated_data_interval=None, restriction=TimeRestriction(day, end, True)
    )
    for end in (None, day)
)
run = {"run_after": backfill.run_after, "data_interval": backfill.data_interval}
from airflow.utils.types import DagRunType
print(scheduled, timetable.generate_run_id(run_type=DagRunType.BACKFILL_JOB, **run))
"""
    environment = EmbeddedAirflow(make_project(tmp_path).config).environment
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.splitlines()[-1] == "None backfill__night_of_2025-03-29"


@pytest.mark.slow
def test_a_folder_of_configs_gives_each_shop_its_dags_and_pods_need_only_the_config(tmp_path):
    remote = {"home": "s3://a/b", "locks": "${NONE}", "mlflow": {"tracking_uri": "${NONE}"}}
    project = make_project(tmp_path, name="north", airflow={"kubernetes": {"image": "a"}}, **remote)
    make_project(tmp_path / "south", {"a": ""}, name="south")
    (tmp_path / "broken.yaml").write_text("evnets: {}")
    program = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator as Pod
bag = DagBag(sys.argv[1])
pods = {name: {isinstance(each, Pod) for each in dag.tasks} for name, dag in bag.dags.items()}
print(json.dumps([bag.import_errors, {name: list(each) for name, each in pods.items()}]))
"""
    environment = EmbeddedAirflow(project.config).environment | {"NIGHTREC_CONFIG": str(tmp_path)}
    command = [sys.executable, "-c", program, environment["AIRFLOW__CORE__DAGS_FOLDER"]]
    errors, dags = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
    assert errors == {}
    assert dags == {"nightrec_bad_configs": [False]} | {
        f"nightrec_{shop}_{kind}": [shop == "north"]
        for shop in ("north", "south")
        for kind in ("nightly", "prune", "tune", "study")
    }
