"""A standalone Spark master and two workers, of which one dies while the users are scored.

The cluster has a Python and a default file system of its own.
"""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from pipeline.onboarding.demo import SMALL_DATA_SPARK
from tests.docker.test_docker import is_healthy, role
from tests.projects import ONE_NETWORK, command_line, lists_of, make_shop, nightrec
from tests.servers import free_port, kill_with_children, other_file_system, running, wait_until

pytestmark = pytest.mark.long
SETTINGS = {"models": ONE_NETWORK, "training": {"part_events": 2000}}


def test_a_cluster_that_loses_a_worker_gives_the_rows_of_a_local_run(tmp_path):
    local = make_shop(tmp_path / "local", **SETTINGS)
    assert nightrec(local, "run") == 0
    port, page = free_port(), free_port()
    master = f"spark://127.0.0.1:{port}"
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ntouch "$0.ran"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    conf = {f"spark.hadoop.{key}": value for key, value in other_file_system(tmp_path).items()}
    spark = {"master": master, "conf": conf | {"spark.pyspark.python": str(python)}}
    project = make_shop(tmp_path / "my cluster 5% [a]*", spark=SMALL_DATA_SPARK | spark, **SETTINGS)
    quick = {"JAVA_TOOL_OPTIONS": SMALL_DATA_SPARK["java_options"]}
    with ExitStack() as stack:
        stack.enter_context(
            running(**role("spark-master", tmp_path, PORT=port, UI_PORT=page, **quick))
        )
        wait_until(lambda: is_healthy(f"{page}/json/"), pause=1)
        workers = [
            stack.enter_context(
                running(
                    **role(
                        "spark-worker",
                        tmp_path / name,
                        SPARK_MASTER_URL=master,
                        SPARK_WORKER_CORES=1,
                        UI_PORT=free_port(),
                        **quick,
                    )
                )
            )
            for name in ("one", "two")
        ]
        night = stack.enter_context(
            running(command_line(project, "run"), stderr=subprocess.PIPE, text=True)
        )
        assert any("publish" in line for line in night.stderr)
        # The weights are shipped with the first task that scores.
        wait_until(
            lambda: night.poll() is not None or list(tmp_path.glob("one/spark/*/*/*.zip/ssept")),
            pause=0.05,
        )
        kill_with_children(workers[0])
        log = night.stderr.read()
        assert night.wait() == 0, log
    assert "Lost executor" in log
    assert python.with_suffix(".ran").exists()
    assert list(tmp_path.glob("two/spark/*/*/nightrec.zip"))
    assert lists_of(project) == lists_of(local)
