"""Each step's time and peak memory on a generated log, and a bare PySpark job beside them.

Rows are millions of events. One process runs all the steps, as `nightrec run` does, after a small
night's ingest has warmed its JVM; memory is that of the process with its JVM and workers.
"""

import threading
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pyspark.sql import functions as F

from models.data.histories import SECONDS_PER_DAY
from models.data.vocabulary import Vocabulary
from models.registry import MODELS, model_class
from models.rules import ListRules
from models.store import save_model
from models.training.optimiser import Optimiser
from models.training.stages import size_of
from pipeline import step1_ingest
from pipeline.config.loading import config_from
from pipeline.lists.bundle import write_bundle
from pipeline.lists.training_data import load_split
from pipeline.memory import memory_in_use, release_memory
from pipeline.modes import DATA_STEPS
from pipeline.night import Night
from pipeline.project import Project
from pipeline.registry.releases import Release
from pipeline.step8_publish import write_lists

ITEMS, USERS_PER_MILLION, DAYS, FILES = 27_000, 7000, 360, 12
BOTS, BOT_SHARE = 3, 0.05
LAST_DAY, ONE_MORE_DAY, STEPS, K = date(2024, 12, 30), 100_000, 50, 100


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
        _add_log(warm_up, 0.5)
        for work in _data_steps(Night(warm_up, LAST_DAY)).values():
            work()
        _bare_job(warm_up)
        for millions in map(float, rows or ("2", "20")):
            for step, work in _plan(Path(name), millions):
                release_memory(warm_up)  # as a night does before each step
                yield [f"{millions:g}", step, *_measured(work)]


def _plan(folder: Path, millions: float) -> Iterator[tuple[str, Callable[[], Any]]]:
    project, empty = _project(folder, f"{millions}"), _project(folder, f"{millions}-empty")
    night = Night(project, LAST_DAY)
    _add_log(project, millions)
    yield from _data_steps(night).items()
    yield "bare PySpark job", partial(_bare_job, project)
    trained: dict[str, Any] = {}
    yield "reading the training arrays", lambda: trained.update(split=load_split(night))
    for model in ("ssept", "purs"):
        steps, events = _training(trained, model)
        yield f"{STEPS} steps of {model} ({events:,} events each)", steps
    bundles = _bundles(project, trained)
    trained.clear()
    del steps
    release = Release(LAST_DAY, {"ssept": "1"})
    yield (
        f"top-{K} of ssept, with reasons and its gate",
        partial(write_lists, night, release, bundles, ListRules(K, True)),
    )
    for label, each in (("on top", project), ("on an empty project", empty)):
        users = int(millions * USERS_PER_MILLION)
        generate(
            each.config.resolve("events/more.csv"),
            ONE_MORE_DAY,
            users,
            LAST_DAY + timedelta(1),
            1,
            FILES,
        )
        yield f"ingest of one more day, {label}", partial(step1_ingest.run, each)


def _project(folder: Path, name: str) -> Project:
    events = {
        "path": "events",
        "columns": {role: role for role in ("user", "item", "rating", "time")},
    }
    content = {"events": events, "publish": {"k": K, "serve": "ssept"}}
    return Project(config_from(content, folder / name / "nightrec.yaml"))


def _add_log(project: Project, millions: float) -> None:
    events, users, days = (
        int(millions * 1e6 / FILES),
        int(millions * USERS_PER_MILLION),
        DAYS // FILES,
    )
    for part in range(FILES):
        first = LAST_DAY - timedelta(DAYS - 1 - part * days)
        generate(project.config.resolve(f"events/{part}.csv"), events, users, first, days, part)


def _data_steps(night: Night) -> dict[str, Callable[[], Any]]:
    ingest: dict[str, Callable[[], Any]] = {"ingest": partial(step1_ingest.run, night.project)}
    return ingest | {step: partial(night.run, step) for step in DATA_STEPS}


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


def _training(trained: dict[str, Any], name: str) -> tuple[Callable[[], None], int]:
    split = trained["split"]
    data = split.test.data.grown_from(Vocabulary(), Vocabulary())
    config: Any = MODELS[name].config().sized_for(size_of(split.validation))
    network: Any = model_class(name)(config, data.users, data.items)
    trained[name], optimiser = network, Optimiser(network, config)
    _, batches = network.batches(data.histories, True)(np.random.default_rng(0))

    def steps() -> None:
        for batch in islice(batches, STEPS):
            network.loss(batch).backward()
            optimiser.step(config.learning_rate)

    return steps, config.batch_events


def _bundles(project: Project, trained: dict[str, Any]) -> Path:
    data, folder = trained["split"].test.data, project.config.resolve("trained")
    popular: Any = model_class("popular")(MODELS["popular"].config(), data.users, data.items)
    popular.count(data.histories)
    models = {"ssept": trained["ssept"], "popular": popular}
    for name, model in models.items():
        save_model(name, model, folder / name / "served")
    manifest = {
        "model": "ssept",
        "serendipity": 0,
        "trained": {name: [name, name] for name in models},
    }
    write_bundle(folder / "bundles/ssept", manifest, {name: folder / name for name in models})
    return folder / "bundles"


def _measured(work: Callable[[], Any]) -> list[str]:
    peak, done = [memory_in_use()], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            peak.append(memory_in_use())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    done.set()
    return [f"{seconds:.1f}", f"{max(peak) / 1e9:.1f}"]
