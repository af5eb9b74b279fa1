import shutil

import pytest

from pipeline.histories.clicks import clicks_view
from pipeline.histories.incremental import update_view
from pipeline.tables.declarations import EVENTS
from tests.pipeline.sources.logs import day
from tests.projects import make_project, nightrec


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Five days in three loads. Days 4 and 5 each hold a copy and a reject too."""
    folder = tmp_path_factory.mktemp("log")
    for files in (
        day(1) | day(2) | day(3),
        day(4, more="u3-0,i0,2024-03-03 10:00,5\nann,a,soon,5\n"),
        day(5, more="u3-1,i1,2024-03-03 10:01,5\nann,b,soon,5\n"),
    ):
        project = make_project(folder, files)
        assert nightrec(project, "ingest") == 0
    update_view(project, clicks_view(project.config), project.tables.version(EVENTS), spark=False)
    return project


@pytest.fixture
def log(original, tmp_path):
    """A copy of that project, in which every file has new times."""
    shutil.copytree(original.config.file.parent, tmp_path / "copy", copy_function=shutil.copy)
    return make_project(tmp_path / "copy")
