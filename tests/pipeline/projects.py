"""Small projects on disk, and the command run in this process so that one Spark serves all."""

import pytest
import yaml
from deltalake import DeltaTable

from pipeline.cli import main
from pipeline.config import load_config
from pipeline.demo import SMALL_DATA_SPARK, shop
from pipeline.project import Project

COLUMNS = {"user": "user", "item": "item", "time": "time", "rating": "rating"}
HEADER = "user,item,time,rating\n"
QUICK_MODELS = {"ssept": {"epochs": 3, "batch_events": 128}, "purs": {"epochs": 1}}


def make_project(folder, files=None, **config):
    for name, content in (files or {}).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    config["events"] = {"path": "events", "columns": COLUMNS} | config.get("events", {})
    (folder / "nightrec.yaml").write_text(
        yaml.safe_dump({"threads": 1, "spark": SMALL_DATA_SPARK} | config)
    )
    return Project(load_config(folder / "nightrec.yaml"))


def make_shop(folder, **config):
    if not (folder / "data").exists():
        shop.generate_shop(folder, users=120, days=30)
    return make_project(folder, **shop.CONFIG | {"models": QUICK_MODELS} | config)


def nightrec(project, *arguments):
    """The command's exit status."""
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments), "--config", str(project.config.file)])
    return stopped.value.code


def table(project, name):
    """As a user would read it: with plain deltalake."""
    return DeltaTable(project.config.home_path / "tables" / name).to_pandas()


def rows(project, name, *columns):
    return sorted(table(project, name)[list(columns)].itertuples(index=False, name=None))
