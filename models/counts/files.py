"""Counts as files. A model's folder holds them in the same way, beside its weights."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as numpy_files

from models.counts.counting import split
from models.counts.counts import Counts
from models.counts.log import Counted
from models.counts.sparse import SparseRows
from models.data.dataset import Entities
from models.data.files import SIDES, entities_of, save_entities

COUNTS = "counts.safetensors"
PARTS = ("offsets", "columns", "values")


def save_counts(counts: Counts, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for side, entities in zip(SIDES, (counts.users, counts.items), strict=True):
        save_entities(entities, folder, side)
    time = np.array([counts.horizon_days, counts.now])
    save_counted({**counts.arrays, **counts.tables}, folder / COUNTS, time=time)


def save_counted(counted: Counted, file: Path, **more: np.ndarray) -> None:
    arrays, tables = split(counted)
    arrays = {f"array/{name}": each for name, each in arrays.items()} | more
    for name, table in tables.items():
        arrays |= {f"{part}/{name}": getattr(table, part) for part in PARTS}
    numpy_files.save_file({k: np.ascontiguousarray(v) for k, v in arrays.items()}, file)


def load_counts(folder: Path) -> Counts | None:
    """None if a file is missing or cut short."""
    try:
        return counts_for(folder, *(entities_of(folder, side) for side in SIDES))
    except (FileNotFoundError, ValueError, SafetensorError):
        return None


def counts_for(folder: Path, users: Entities, items: Entities) -> Counts:
    stored = numpy_files.load_file(folder / COUNTS)
    horizon_days, now = stored["time"].tolist()
    return Counts(users, items, horizon_days, now, *split(_counted(stored, len(items))))


def load_counted(file: Path, item_count: int) -> Counted:
    return _counted(numpy_files.load_file(file), item_count)


def _counted(stored: dict[str, np.ndarray], item_count: int) -> Counted:
    def group(kind: str) -> dict[str, np.ndarray]:
        keys = (key for key in stored if key.startswith(f"{kind}/"))
        return {key.removeprefix(f"{kind}/"): stored[key] for key in keys}

    offsets, columns, values = map(group, PARTS)
    tables = {n: SparseRows(offsets[n], columns[n], values[n], item_count) for n in offsets}
    return {**group("array"), **tables}
