"""Each step's time and peak memory on a generated log, and a bare PySpark job beside them.

Rows are millions of events, and the word `data` leaves out the steps after `sequences`. One process
runs all the steps, as `nightrec run` does, after a small night's ingest has warmed its JVM; memory
is that of the process with its JVM and workers. Settings are the defaults, but each stage of
training is cut to one epoch of STEPS steps.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pyspark.sql import functions as F

from models.data.histories import SECONDS_PER_DAY
from models.data.products import Products
from models.ranking.rules import Policy
from models.training.trainer import Metrics, Trainer
from pipeline.config.loading import config_from
from pipeline.gates.list_facts import expected_of
from pipeline.gates.lists import check_lists
from pipeline.gates.runner import enforce
from pipeline.night import run_step
from pipeline.project import Project
from pipeline.releases.comparison import compare
from pipeline.releases.ledger import challenger_of
from pipeline.releases.stages import served_stages
from pipeline.runs.context import DATA, Night
from pipeline.runtime.memory import memory_in_use, release_memory
from pipeline.scoring.job import recipients_of, score
from pipeline.scoring.policy import Policies
from pipeline.steps.graph import plan
from pipeline.steps.ingest import Ingest

ITEMS, USERS_PER_MILLION, DAYS, FILES = 27_000, 7000, 360, 12
BOTS, BOT_SHARE = 3, 0.05
LAST_DAY, STEPS, K = date(2024, 12, 30), 50, 100
MORE_DAYS, EVENTS_A_DAY = 5, 100_000

Work = Callable[[], Any]


def generate(file: Path, events: int, users: int, first: date, days: int, seed: int) -> None:
    """Items and users both have a long tail, and a few bots make a twentieth of the events."""
    rng, activity = np.random.default_rng(seed), np.random.default_rng(0).lognormal(0, 1, users)
    user = rng.choice(users, events, p=activity / activity.sum())
    user = np.where(rng.random(events) < BOT_SHARE, users + rng.integers(0, BOTS, events), user)
    start = (first - date(1970, 1, 1)).days * SECONDS_PER_DAY
    columns = {
        "user": user,
        "item": (ITEMS * rng.random(events) ** 4).astype(int),
        "rating": rng.integers(2, 11, events) / 2,
        "time": np.sort(start + rng.integers(0, days * SECONDS_PER_DAY, events)),
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    csv.write_csv(pa.table(columns), file)


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["events, millions", "step", "seconds", "peak GB"]
    with TemporaryDirectory() as name:
        warm_up = _project(Path(name), "warm-up")
        warm_up.spark.range(1).count()  # an ingest would start the JVM as for a small log
        _add_log(warm_up, 0.5)
        for work in _data_steps(Night(warm_up, LAST_DAY)).values():
            work()
        _bare_job(warm_up)
        for millions in [float(row) for row in rows if row != "data"] or (2, 20):
            for cells in _measure_night(Path(name), millions, "data" in rows):
                yield [f"{millions:g}", *cells]


def _measure_night(folder: Path, millions: float, data_only: bool) -> Iterator[list[str]]:
    project = _project(folder, f"{millions}")
    night = Night(project, LAST_DAY)
    _add_log(project, millions)
    for step, work in _data_steps(night).items():
        yield _row(project, step, work)
    yield _row(project, "bare PySpark job", partial(_bare_job, project))
    if not data_only:
        yield from _measure_models(night)
    for label, seconds in _more_days(project, folder, millions).items():
        yield [f"ingest of one more day, {label}", f"{median(seconds):.1f}", ""]


def _measure_models(night: Night) -> Iterator[list[str]]:
    row = partial(_row, night.project)
    for model in night.config.model_settings:
        rates: list[float] = []
        yield row(f"train {model}", partial(_train_briefly, night, model, rates))
        if rates:
            yield [f"{model}, events a second", f"{median(rates):.0f}", ""]
    yield row("evaluate", partial(run_step, night, "evaluate"))
    yield row("promote, with a comparison", partial(_promote, night))
    yield row(f"top-{K} of ssept, with reasons and its gate", partial(_score_ssept, night))
    for step in ("publish", "report"):
        yield row(step, partial(run_step, night, step))


def _row(project: Project, label: str, work: Work) -> list[str]:
    os.sync()  # so that no step pays for writing out the files of the one before
    release_memory(project.started_spark)  # as a night does before each step
    return [label, *(f"{figure:.1f}" for figure in _measured(work))]


def _project(folder: Path, name: str, **more: Any) -> Project:
    columns = {role: role for role in ("user", "item", "rating", "time")}
    content = {
        "events": {"path": "events", "columns": columns},
        "models": {"ssept": {"epochs": 1}, "purs": {"epochs": 1}},
    }
    return Project(config_from(content | more, folder / name / "nightrec.yaml"))


def _add_log(project: Project, millions: float) -> None:
    events, users, days = (
        int(millions * 1e6 / FILES),
        int(millions * USERS_PER_MILLION),
        DAYS // FILES,
    )
    for part in range(FILES):
        first = LAST_DAY - timedelta(DAYS - 1 - part * days)
        generate(project.config.resolve(f"events/{part}.csv"), events, users, first, days, part)


def _data_steps(night: Night) -> dict[str, Work]:
    ingest: dict[str, Work] = {"ingest": partial(Ingest().run, night.project)}
    return {t.id: partial(run_step, night, t.id) for t in plan(night.config, DATA)} | ingest


def _bare_job(project: Project) -> None:
    """The same sequences, with no check, no identity and no table in between."""
    schema = "user string, item string, rating double, time long"
    events = project.spark.read.csv(str(project.config.resolve("events")), schema, header=True)
    events = events.repartition("user")
    moment = F.timestamp_seconds("time")
    event = F.struct(
        moment.alias("time"),
        F.xxhash64("user", "item", moment),
        "item",
        (F.col("rating") >= 3.5).alias("clicked"),
    )
    histories = events.groupBy("user").agg(F.sort_array(F.collect_list(event)).alias("events"))
    histories.select("user", "events.item", "events.clicked", "events.time").write.parquet(
        str(project.config.resolve("bare"))
    )


def _train_briefly(night: Night, model: str, rates: list[float]) -> None:
    whole_epoch = Trainer._train_epoch

    def few_steps(trainer: Trainer, steps: int, batches: Any, bar: Any) -> Metrics:
        started = time.perf_counter()
        metrics = whole_epoch(trainer, STEPS, islice(batches, STEPS), bar)
        rates.append(STEPS * trainer.config.batch_events / (time.perf_counter() - started))
        return metrics

    with patch.object(Trainer, "_train_epoch", few_steps):
        run_step(night, "train", model)


def _promote(night: Night) -> None:
    """A first night has no champion, so its release stands in for one."""
    run_step(night, "promote")
    versions, storage = challenger_of(night).versions, night.project.storage
    for key in storage.find(night.key("user-metrics-blend-*")):  # a champion has none of tonight
        storage.delete(key)
    models = {"champion": "blend", "popular": "popular"}
    compare(night, {label: (name, versions[name]) for label, name in models.items()})


def _score_ssept(night: Night) -> None:
    """As `publish` does, but with SSE-PT's lists alone, and no default list."""
    folder, release, policy = (
        night.config.file.parent,
        challenger_of(night),
        Policies(Policy(K, True), Products()),
    )
    project = _project(folder.parent, folder.name, publish={"k": K, "serve": "ssept"})
    night = Night(project, night.date)
    with project.storage.scratch() as scratch:
        needed = {name: release.versions[name] for name in ("ssept", "popular")}
        folders = served_stages(night, replace(release, versions=needed), scratch)
        users = recipients_of(night, list(policy.lists))
        staged, _ = score(night, folders, {"ssept": needed["ssept"]}, policy, users, scratch)
        expected = expected_of(night, {"ssept": folders["ssept"]}, policy, users)
        results = check_lists(project.config, expected, staged.frame(project.spark))
        enforce(night, "lists", results)
        project.tables.commit(staged, [night.date])


def _more_days(project: Project, folder: Path, millions: float) -> dict[str, list[float]]:
    """Day after day on top of the log, and each of them into an empty project as well."""
    seconds: dict[str, list[float]] = {"on top": [], "on an empty project": []}
    users = int(millions * USERS_PER_MILLION)
    for number in range(1, MORE_DAYS + 1):
        day, empty = LAST_DAY + timedelta(number), _project(folder, f"{millions}-{number}")
        for label, each in zip(seconds, (project, empty), strict=True):
            file = each.config.resolve(f"events/{day}.csv")
            generate(file, EVENTS_A_DAY, users, day, 1, FILES + number)
            seconds[label].append(_measured(partial(Ingest().run, each))[0])
    return seconds


def _measured(work: Work) -> tuple[float, float]:
    """Seconds, and peak GB."""
    peak, done = [memory_in_use()], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            peak.append(memory_in_use())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    done.set()
    return seconds, max(peak) / 1e9
