"""Paths as Spark gets them. tests/e2e/test_cluster.py has the settings that need a new JVM."""

import pytest

from pipeline.tables.declarations import EVENTS
from tests.projects import HEADER, make_project, nightrec, rows
from tests.servers import other_file_system


@pytest.fixture
def default_is_elsewhere(spark, tmp_path):
    for key, value in (settings := other_file_system(tmp_path)).items():
        spark.conf.set(key, value)
    yield
    for key in settings:
        spark.conf.unset(key)


@pytest.mark.usefixtures("default_is_elsewhere")
@pytest.mark.slow
def test_paths_are_local_and_literal_whatever_the_default_file_system(tmp_path):
    files = {
        "events/day [1]*%41.csv": HEADER + "ann,a,2024-03-09,5\n",
        "events/day 1A.csv": HEADER + "bob,b,2024-03-09,5\n",
    }
    project = make_project(tmp_path / "my shop 5% [a]{b,c}*?#", files)
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id") == [("ann",), ("bob",)]
    assert project.tables.files(EVENTS).frame(project.spark).count() == 2
