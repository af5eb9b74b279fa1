"""What runs in Spark's Python workers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from models.registry import MODELS
from models.training.device import prepare_process
from pipeline.lists.bundle import Bundle

SCORED_COLUMNS = (
    "user_id string, rank int, item_id string, score double, source string, "
    "model string, model_version string"
)


@dataclass(frozen=True)
class Scoring:
    """Small enough to send with every task: the weights are read from `home`."""

    bundles: dict[str, tuple[str, Path]]  # each model's version and folder
    unavailable: frozenset[str]

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        prepare_process(threads=1)  # Spark runs one worker a core
        for batch in batches:
            for model, (version, folder) in self.bundles.items():
                rows = _bundle(folder, self.unavailable).recommend(batch)
                for name, value in (("model", model), ("model_version", version)):
                    rows = rows.append_column(name, pa.repeat(value, len(rows)))
                yield rows


@lru_cache(maxsize=len(MODELS))
def _bundle(folder: Path, unavailable: frozenset[str]) -> Bundle:
    return Bundle.load(folder, unavailable=unavailable)
