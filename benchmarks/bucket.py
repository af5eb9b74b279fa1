"""A night with its source and home in a bucket, against the same night on a disk.

The rows are `time` or `requests`, the URL of an empty prefix, a database for the locks, and an
MLflow server, which both nights use. `time` runs Online Retail's last night, each in a process of
its own. `requests` ages a small project, and reads MinIO's count of requests, so MinIO needs
MINIO_PROMETHEUS_AUTH_TYPE=public and nothing else to do.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import requests
import yaml

from benchmarks import ageing
from benchmarks.release import retail_events
from pipeline.config import load_config
from pipeline.maintenance.prune import prune
from pipeline.night import run_night
from pipeline.project import Project
from pipeline.runtime.places import Url, copy_file, upload

NIGHTS, WEEK = 44, 7  # a report looks back over 30 nights


def table(rows: list[str]) -> Iterator[list[object]]:
    kind, prefix, locks, server = rows
    bucket = Url.parse(prefix) / uuid4().hex
    shared = {"locks": locks, "mlflow": {"tracking_uri": server}}
    with TemporaryDirectory() as folder:
        yield from {"time": _times, "requests": _requests}[kind](Path(folder), bucket, shared)


def _config(folder: Path, **settings: Any) -> Path:
    file = folder / f"{uuid4().hex}.yaml"
    file.write_text(yaml.safe_dump({"name": file.stem} | settings))
    return file


def _times(folder: Path, bucket: Url, shared: dict[str, Any]) -> Iterator[list[object]]:
    source = Path(os.environ["NIGHTREC_DATA"], "online-retail").absolute()
    upload(source, bucket / "events")
    yield ["home", "seconds", "requests"]
    for name, events, home in (("disk", source, folder), ("bucket", bucket / "events", bucket)):
        settings = {"home": f"{home}/home", "events": retail_events(events)}
        file, before, started = _config(folder, **shared | settings), _count(), time.perf_counter()
        subprocess.run([sys.executable, "-m", "pipeline", "-c", file, "run"], check=True)
        seconds = time.perf_counter() - started
        yield [name, round(seconds), _count() - before]


def _requests(folder: Path, bucket: Url, shared: dict[str, Any]) -> Iterator[list[object]]:
    """Each night has a new `Project`, and so remembers nothing of the last."""
    events = {"path": f"{bucket}/events", "columns": {"user": 0, "item": 1, "time": 2}}
    settings = ageing.CONFIG | shared | {"home": f"{bucket}/home", "events": events}
    config = load_config(_config(folder, **settings))
    ageing.export_history(folder)
    upload(folder / "events", bucket / "events")
    yield ["night", "requests"]
    for night in range(1, NIGHTS + 1):
        name = f"events/{ageing.export_day(folder, night)}.csv"
        copy_file(folder / name, bucket / name)
        before = _count()
        run_night(Project(config))
        yield [night, _count() - before]
        if night % WEEK == 1:
            list(prune(Project(config), dry_run=False))


def _count() -> int:
    page = requests.get(
        f"{os.environ['AWS_ENDPOINT_URL']}/minio/metrics/v3/api/requests", timeout=9
    )
    lines = (line for line in page.text.splitlines() if line.startswith("minio_api_requests_total"))
    return sum(int(float(line.rpartition(" ")[2])) for line in lines)
