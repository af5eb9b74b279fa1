import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.config import load_config
from pipeline.project import Project

RELEASE = "c7531cd"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A project that the release made, with the release's DAG files in `dags/`."""
    code, folder = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parents[1])
    subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
    command = [sys.executable, HERE / "make_project.py", folder]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(code)}, cwd=code, check=True)
    shutil.copytree(code / "dags", folder / "dags")
    return Project(load_config(folder / "nightrec.yaml"))
