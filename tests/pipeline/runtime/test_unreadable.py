"""A file that may not be read is neither damaged nor absent."""

import subprocess
import sys

import pyarrow as pa
import pytest

from pipeline.tables.declarations import ERASED, LIVE
from tests.projects import HEADER, command_line, contents, make_project
from tests.servers import IS_ROOT, program

pytestmark = pytest.mark.slow

PROGRAM = """
from pipeline.config import load_config
from pipeline.project import Project
from pipeline.tables.declarations import ERASED, LIVE
project = Project(load_config())
"""


def run_denied(project, path, command):
    """Run a command that may not read `path`, and return its errors. It must fail."""
    # Without these two capabilities, root is bound by a file's mode too.
    dropped = "--bounding-set=-dac_override,-dac_read_search"
    prefix, mode = [program("setpriv"), dropped] if IS_ROOT else [], path.stat().st_mode
    path.chmod(0)
    ended = subprocess.run(
        [*prefix, *command], cwd=project.config.file.parent, capture_output=True, text=True
    )
    path.chmod(mode)
    assert ended.returncode, ended.stderr
    assert "Permission denied" in ended.stderr
    assert "is damaged" not in ended.stderr
    return ended.stderr


def python(code):
    return [sys.executable, "-c", PROGRAM + code]


@pytest.fixture
def project(tmp_path):
    files = {"events/a/1.csv": HEADER, "events/b/2.csv": HEADER}
    project = make_project(tmp_path, files, events={"path": "events/*/*.csv"})
    project.tables.write(LIVE, LIVE.schema.empty_table())
    return project


def test_a_table_with_an_unreadable_log_is_kept(project):
    folder = project.tables.path(LIVE)
    before, commit = contents(folder), max(folder.glob("_delta_log/*.json"))
    run_denied(project, commit, python("project.tables.drop_if_unreadable(LIVE)"))
    assert contents(folder) == before
    assert "Traceback" not in run_denied(project, commit, command_line(project, "status"))


def test_a_deep_doctor_does_not_advise_deleting_an_unreadable_file(project):
    project.tables.append(ERASED, pa.Table.from_pylist([{"user_hash": "a"}], ERASED.schema))
    code = "from pipeline.onboarding.integrity import checks; dict(checks(project))['erased']()"
    run_denied(project, project.tables.files(ERASED).paths[0], python(code))


def test_an_unreadable_folder_is_not_empty(project):
    project.storage.write("reports/2025-03-31.html", b"")
    code = "project.storage.find('reports/*.html')"
    run_denied(project, project.storage.path("reports"), python(code))


def test_a_source_pattern_does_not_pass_over_an_unreadable_folder(project):
    code = "from pipeline.sources.discovery import find_files\n"
    code += "find_files(project.config, project.config.events[0], 'events')"
    run_denied(project, project.config.resolve("events/b"), python(code))


def test_unreadable_weights_are_not_damaged(project):
    project.storage.write("model/model.json", b"{}")
    project.storage.write("model/weights.safetensors", b"")
    code = "from models.artifacts import damaged_file; damaged_file(project.storage.path('model'))"
    run_denied(project, project.storage.path("model/weights.safetensors"), python(code))
