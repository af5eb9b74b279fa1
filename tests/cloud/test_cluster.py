"""A Spark cluster whose workers cannot see the driver's disk."""

import subprocess
from contextlib import ExitStack

import pytest

from pipeline.onboarding.demo import SMALL_DATA_SPARK
from tests.cloud.conftest import FIRST, live
from tests.docker.test_docker import is_healthy, role
from tests.projects import command_line
from tests.servers import free_port, running, wait_until

pytestmark = pytest.mark.cloud


def test_workers_with_no_shared_folder_give_the_rows_of_a_local_run(
    remote_shop, tmp_path, on_disk, monkeypatch
):
    port, page, driver = free_port(), free_port(), tmp_path / "shop"
    master, quick = (
        f"spark://127.0.0.1:{port}",
        {"JAVA_TOOL_OPTIONS": SMALL_DATA_SPARK["java_options"]},
    )
    # An empty file system lies over the driver's folder, for the worker alone.
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', driver]
    if subprocess.run([*hidden, "true"]).returncode:
        pytest.skip("a process cannot have mounts of its own here")
    project = remote_shop(spark=SMALL_DATA_SPARK | {"master": master})
    worker = role("spark-worker", tmp_path, SPARK_MASTER_URL=master, UI_PORT=free_port(), **quick)
    with ExitStack() as stack:
        stack.enter_context(
            running(**role("spark-master", tmp_path, PORT=port, UI_PORT=page, **quick))
        )
        wait_until(lambda: is_healthy(f"{page}/json/"), pause=1)
        stack.enter_context(running([*hidden, *worker["command"]], env=worker["env"]))
        monkeypatch.setenv("TMPDIR", str(driver))
        subprocess.run(command_line(project, "run", "--date", FIRST), check=True)
    assert live(project) == on_disk[FIRST]
