"""SSE-PT's defaults on a million generated items and 100,000 users: one epoch, then top-10."""

import resource
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.single_model import top_10
from models.data.dataset import Dataset, Entities
from models.data.histories import Histories, offsets_of
from models.evaluation.splits import leave_one_out
from models.ssept.config import SSEPTConfig
from models.training.stages import train_stages
from models.training.trainer import TrainingOptions

USERS, EVENTS_PER_USER = 100_000, 20


def generate(items: int) -> Dataset:
    """Every item occurs; the events that remain follow a long tail."""
    rng, events = np.random.default_rng(0), USERS * EVENTS_PER_USER
    tail = (items * rng.random(events - items) ** 4).astype(np.int32)
    histories = Histories(
        np.arange(USERS, dtype=np.int32),
        offsets_of(rng.multinomial(events - 3 * USERS, rng.dirichlet(np.ones(USERS))) + 3),
        rng.permutation(np.concatenate([np.arange(items, dtype=np.int32), tail])),
        np.ones(events, bool),
        np.zeros(events, np.int64),
    )
    users, catalogue = (Entities.plain([str(n) for n in range(size)]) for size in (USERS, items))
    return Dataset(users, catalogue, histories)


def table(rows: list[str]) -> Iterator[list[object]]:
    """Rows are catalogue sizes, smallest first, as the peak is the whole process's."""
    yield ["items", "seconds an epoch", "seconds for top-10", "recall", "peak GB"]
    for items in sorted(map(int, rows or ("100000", "1000000"))):
        data, seconds = generate(items), []
        split = leave_one_out(data, True)
        for stage in train_stages("ssept", SSEPTConfig(epochs=1), split, TrainingOptions()):
            seconds.append(stage.curve[0]["seconds"])
        started = time.perf_counter()
        listed = top_10(stage.model, data).items
        scoring = time.perf_counter() - started
        sample = np.random.default_rng(1).permutation(USERS)[:1000]  # too few for an index
        exact = top_10(stage.model, data.take(sample)).items
        recall = (exact[:, :, None] == listed[sample, None]).any(axis=2).mean()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        yield [
            len(stage.model.items),
            f"{seconds[-1]:.0f}",
            f"{scoring:.0f}",
            f"{recall:.3f}",
            f"{peak:.1f}",
        ]
