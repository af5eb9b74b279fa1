"""What the slots of docs/slots.md cost: the time of `publish` and `preview`, and Redis's memory.

The row is the URL of an empty Redis. Without one, its memory is not measured.
"""

import time
from collections.abc import Callable, Iterator
from datetime import date
from shutil import rmtree
from typing import Any

import redis
import yaml

from benchmarks.datasets import KEPT, data_folder
from benchmarks.retail_shop import slots_config, write_shop
from pipeline.cli import cli
from pipeline.config import load_config
from pipeline.experiments.preview import preview
from pipeline.export.files import to_json
from pipeline.night import run_night, run_step
from pipeline.project import Project
from pipeline.releases.ledger import live_date
from pipeline.runs.context import Night
from pipeline.tables.declarations import LIVE, LIVE_LISTS

FOLDER, ROUNDS = KEPT / "lists", 2
NIGHT = date(2011, 12, 1)  # a Thursday, on which the weekly e-mail is made
MODELS = {"ssept": {"epochs": 2}, "purs": {"epochs": 1}}  # scoring takes as long


def _project(file: str = "nightrec.yaml", **changes: Any) -> Project:
    config = slots_config() | {"models": MODELS, "serving": []} | changes
    (FOLDER / file).write_text(yaml.safe_dump(config))
    return Project(load_config(FOLDER / file))


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _times(**changes: Any) -> tuple[float, float]:
    """Of `publish`, and of a preview of ranking the main list by value."""
    project = _project(**changes)
    by_value = slots_config()["publish"] | {"optimise": "value"}
    other = _project("other.yaml", **changes, publish=by_value).config
    publish = _seconds(lambda: run_step(Night(project, NIGHT, force=True), "publish"))
    return publish, _seconds(lambda: preview(project, other))


def _redis_bytes(project: Project, url: str) -> tuple[int, int]:
    """Of the users' lists as they are exported, and with every column in one field for a list."""
    flags = "--config", str(project.config.file), "--to", url, "--name", "ours"
    cli(["export", "live", *flags], standalone_mode=False)
    with redis.Redis.from_url(url) as cache:
        for table in (LIVE, LIVE_LISTS):
            lists: dict[str, list[dict[str, Any]]] = {}
            for row in project.tables.files(table).rows():
                lists.setdefault(f"{row.get('list')}:{row['user_id']}", []).append(row)
            for field, rows in lists.items():
                cache.hset("whole", field, to_json(rows))
        ours, named, whole = (
            cache.memory_usage(key, samples=0) for key in ("ours", "ours_lists", "whole")
        )
    return ours + named, whole


def table(rows: list[str]) -> Iterator[list[object]]:
    if not (FOLDER / "customers.csv").exists():
        rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(parents=True)
        write_shop(FOLDER, data_folder().absolute() / "online-retail")
    if live_date(_project()) != NIGHT:
        run_night(_project(), NIGHT)
    yield ["config", "publish", "preview"]
    for label, lists in (("the main list alone", {}), ("every slot", slots_config()["lists"])):
        yield [label, *(f"{each:.1f} s" for each in _times(lists=lists))]
    for url in rows:
        ours, whole = _redis_bytes(_project(), url)
        yield ["Redis", f"{ours / 1e6:.0f} MB", f"with every column, {whole / 1e6:.0f} MB"]
