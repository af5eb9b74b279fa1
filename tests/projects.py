"""Small projects on disk, and the command run in this process so that one Spark serves all."""

import json
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from deltalake import DeltaTable
from mlflow import MlflowClient

from pipeline.cli import main
from pipeline.config import load_config
from pipeline.onboarding.demo import SMALL_DATA_SPARK, shop
from pipeline.project import Project

COLUMNS = {"user": "user", "item": "item", "time": "time", "rating": "rating"}
HEADER = "user,item,time,rating\n"
LIST = ("model", "user_id", "rank", "item_id", "score", "source")
ONE_NETWORK = {"ssept": {"epochs": 2, "batch_events": 256, "item_width": 16}}
NIGHTS, NEXT_NIGHT = ("2025-03-28", "2025-03-29", "2025-03-30"), "2025-03-31"
NO_NETWORK = {"popular": {}}
QUICK_MODELS = {"ssept": {"epochs": 3, "batch_events": 128}, "purs": {"epochs": 1}}


def make_project(folder, files=None, **config):
    for name, content in (files or {}).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    if not isinstance(config.get("events"), list):
        config["events"] = {"path": "events", "columns": COLUMNS} | config.get("events", {})
    (folder / "nightrec.yaml").write_text(
        yaml.safe_dump({"threads": 1, "spark": SMALL_DATA_SPARK} | config)
    )
    return Project(load_config(folder / "nightrec.yaml"))


def make_shop(folder, **config):
    if not (folder / "data").exists():
        shop.generate_shop(folder, users=120, days=30)
    return make_project(folder, **shop.CONFIG | {"models": QUICK_MODELS} | config)


@cache
def empty_mlflow():
    """MLflow takes seconds to make its database. Commands in processes of their own still do."""
    with TemporaryDirectory() as folder:
        MlflowClient(f"sqlite:///{folder}/mlflow.db").search_experiments()
        return Path(folder, "mlflow.db").read_bytes()


def nightrec(project, *arguments):
    """The command's exit status."""
    database = project.config.home_path / "mlflow/mlflow.db"
    if arguments[0] in ("run", "backfill") and not (database.exists() or project.config.locks):
        database.parent.mkdir(parents=True, exist_ok=True)
        database.write_bytes(empty_mlflow())
    with pytest.raises(SystemExit) as stopped:
        main(["--config", str(project.config.file), *map(str, arguments)])
    return stopped.value.code


def table(project, name):
    """As a user would read it: with plain deltalake."""
    return DeltaTable(project.config.home_path / "tables" / name).to_pandas()


def rows(project, name, *columns):
    return sorted(table(project, name)[list(columns)].itertuples(index=False, name=None))


def lists_of(project, day=None):
    """A night's rows, or every night's, without the versions' numbers."""
    found = rows(project, "recommendations", "date", *LIST)
    return [row for row in found if day in (None, str(row[0]))]


def printed(project, capsys, *arguments):
    capsys.readouterr()
    assert nightrec(project, *arguments) == 0
    return capsys.readouterr().out


def status(project, capsys):
    return json.loads(printed(project, capsys, "status", "--json"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def record(project, day, step):
    return json.loads((project.config.home_path / f"nights/{day}/{step}.json").read_text())


def client(project):
    uri = (
        project.config.mlflow.tracking_uri
        or f"sqlite:///{project.config.home_path}/mlflow/mlflow.db"
    )
    return MlflowClient(uri, uri)


def command_line(project, *arguments):
    """For a process of its own."""
    return [sys.executable, "-m", "pipeline", "-c", str(project.config.file), *map(str, arguments)]
