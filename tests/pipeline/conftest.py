import pytest

from tests.projects import make_project


@pytest.fixture
def spark(tmp_path):
    return make_project(tmp_path).spark
