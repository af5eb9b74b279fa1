import pytest

from pipeline.config import load_config
from pipeline.project import Project
from tests.compatibility.released_home import released_home


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    released_home(folder := tmp_path_factory.mktemp("released") / "shop")
    return Project(load_config(folder / "nightrec.yaml"))
