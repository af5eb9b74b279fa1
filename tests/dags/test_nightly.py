"""The DAG, always in a process of its own, as Airflow keeps global state."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date

import pytest

from pipeline.config import load_config
from pipeline.errors import NightrecError
from pipeline.project import Project
from pipeline.scheduling.embedded import EmbeddedAirflow
from tests.pipeline.projects import HEADER, make_project, make_shop, nightrec, rows, table

DESCRIBE = """
import json, sys
from datetime import UTC, datetime
from types import SimpleNamespace as Run
from dags import experiments
from dags.nightly import dag
from pipeline.scheduling.operators import SparkSubmitOperator, night_of
friday, monday = (datetime(2024, 3, day, 17, tzinfo=UTC) for day in (7, 10))
print(json.dumps({
    "id": dag.dag_id,
    "heavy": sorted({"pyspark", "torch", "mlflow", "great_expectations"} & set(sys.modules)),
    "by hand": {
        each.dag_id: all(task.retries and task.execution_timeout for task in each.tasks)
        for each in (experiments.tune, experiments.study) if each.schedule is None
    },
    "timetable": type(dag.timetable).__name__,
    "nights": [
        night_of(Run(run_type=kind, logical_date=friday, data_interval_end=monday), "Asia/Tokyo")
        for kind in ("manual", "backfill", "scheduled")
    ],
    "tasks": {task.task_id: {
        "spark": isinstance(task, SparkSubmitOperator),
        "pool": task.pool,
        "guarded": bool(task.retries and task.execution_timeout),
        "after": sorted(task.upstream_task_ids),
    } for task in dag.tasks},
}))
"""


def task_states(airflow):
    with closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
        found = database.execute("select task_id, state, try_number from task_instance").fetchall()
    return {task: (state, tries) for task, state, tries in found}


def test_policy(tmp_path):
    environment = EmbeddedAirflow(make_project(tmp_path).config).environment
    printed = subprocess.check_output([sys.executable, "-c", DESCRIBE], env=environment, text=True)
    dag = json.loads(printed.splitlines()[-1])
    tasks = dag.pop("tasks")
    assert dag == {
        "id": "nightrec_nightly",
        "heavy": [],
        "by hand": {"nightrec_tune": True, "nightrec_study": True},
        "timetable": "CronDataIntervalTimetable",
        "nights": ["2024-03-08", "2024-03-08", "2024-03-10"],
    }
    assert all(task["guarded"] for task in tasks.values())
    on_spark = [name for name, task in tasks.items() if task["spark"]]
    assert on_spark == ["ingest", "validate", "clicks", "sequences", "publish"]
    on_gpu = {name: task["after"] for name, task in tasks.items() if task["pool"] == "gpu"}
    assert on_gpu == {"train_ssept": ["sequences"], "train_purs": ["sequences"]}
    assert tasks["train_blend"]["after"] == ["train_popular", "train_purs", "train_ssept"]


@pytest.mark.slow
def test_the_demo_runs_the_dag_end_to_end_and_the_cli_finds_nothing_left_to_do(tmp_path):
    command = [sys.executable, "-m", "pipeline", "demo", "--folder", tmp_path / "my demo"]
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
    assert set(task_states(EmbeddedAirflow(project.config)).values()) == {("success", 1)}
    assert len(table(project, "live")) == 800 * 10
    record = json.loads((project.config.home_path / "nights/2025-03-31/evaluate.json").read_text())
    ndcg = {model: each["metrics"]["ndcg_at_10"] for model, each in record["models"].items()}
    assert min(ndcg["ssept"], ndcg["purs"]) > ndcg["popular"]

    assert nightrec(project, "run") == 0
    assert set(rows(project, "recommendations", "model_version")) == {("1",)}


@pytest.mark.slow
def test_a_failed_gate_is_not_retried_and_publishes_nothing(tmp_path):
    project = make_project(
        tmp_path, {"events/1": HEADER + "ann,a,2024-03-09,5\n"}, timezone="Asia/Tokyo"
    )
    airflow = EmbeddedAirflow(project.config)
    airflow.prepare()
    with pytest.raises(NightrecError):
        airflow.run_dag("nightrec_nightly", date(2024, 3, 8))
    assert "The events gate blocked 2024-03-08" in airflow.log_file.read_text()
    states = task_states(airflow)
    assert states["validate"] == ("failed", 1)
    assert states["publish"][0] == "upstream_failed"
    assert project.live_date() is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dag", "params", "logged"),
    [
        ("nightrec_tune", {"models": ["popular"], "trials": 2}, "popular trial 1"),
        ("nightrec_study", {"models": ["popular", "spr"], "seeds": 1}, "| spr |"),
    ],
)
def test_an_experiment_takes_its_params_and_publishes_nothing(tmp_path, dag, params, logged):
    project = make_shop(tmp_path)
    airflow = EmbeddedAirflow(project.config)
    airflow.prepare()
    airflow.run_dag(dag, **params)
    assert logged in airflow.log_file.read_text()
    assert project.live_date() is None
