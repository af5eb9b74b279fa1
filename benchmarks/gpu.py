"""Training and scoring on a generated log. The rows are devices, by default cuda."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.single_model import top_10
from models.data.dataset import Dataset, Entities
from models.data.histories import SECONDS_PER_DAY, Histories, offsets_of
from models.device import choose_device
from models.evaluation.splits import by_time
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions

ITEMS, EVENTS_PER_USER, DAYS = 27_000, 100, 360
USERS = {"cpu": 1000, "cuda": 50_000}
SCORED_USERS = {"ssept": 50_000, "purs": 500}  # on its own, PURS scores every item with an MLP


def generate(users: int) -> Dataset:
    rng, events = np.random.default_rng(0), users * EVENTS_PER_USER
    times = rng.integers(0, DAYS * SECONDS_PER_DAY, (users, EVENTS_PER_USER))
    histories = Histories(
        np.arange(users, dtype=np.int32),
        offsets_of(np.full(users, EVENTS_PER_USER)),
        (ITEMS * rng.random(events) ** 4).astype(np.int32),
        np.ones(events, bool),
        np.sort(times).ravel(),
    )
    ids = (Entities.plain([str(n) for n in range(size)]) for size in (users, ITEMS))
    return Dataset(next(ids), next(ids), histories)


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["device", "model", "batch", "events a second", "users a second, top-10", "device GB"]
    for device in map(choose_device, rows or ["cuda"]):
        is_gpu, data = device.type == "cuda", generate(USERS[device.type])
        window = by_time(data, DAYS * SECONDS_PER_DAY, 7, 50, exclude_seen=True).validation
        for name, users in SCORED_USERS.items():
            config = MODELS[name].config.model_validate({"epochs": 2})
            stage = fit(name, config, window, TrainingOptions(device=device))
            some = window.before.take(np.arange(users * len(data.users) // USERS["cuda"]))
            started = time.perf_counter()
            top_10(stage.model, some)
            scoring = time.perf_counter() - started
            yield [
                torch.cuda.get_device_name(device) if is_gpu else "cpu",
                name,
                stage.model.settings()["batch_events"],
                round(window.first.sum() / stage.curve[-1]["seconds"]),
                round(len(some.histories) / scoring),
                f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if is_gpu else "",
            ]
