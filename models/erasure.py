"""Take users out of a stored model, by rewriting its files.

Every index and shape stays. So the code that a version carries still loads it, and the old and
the new files fit together while they are being replaced.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import numpy as numpy_files
from safetensors import torch as torch_files
from torch import Tensor

from models.data.dataset import Entities
from models.data.features import Features
from models.data.vocabulary import Vocabulary
from models.registry import config_class, model_class

NOBODY = ""  # an erased user's id; ingest takes a blank id for an anonymous row
# A blend of format 2 holds users as neighbours: their indexes, beside sparse matrices with a column
# for each. A migrated version keeps those weights for the code that it carries.
NEIGHBOURS = "counts.neighbours."
# In the order to store them in. The ids come last, as they say what is still to be erased.
USER_FILES = ("weights.safetensors", "users.safetensors", "users.json")

Weights = dict[str, Tensor]
Shapes = dict[str, torch.Size]


def write_without_users(folder: Path, is_erased: Callable[[str], bool], target: Path) -> bool:
    """Write a model's `USER_FILES` without the erased users, unless it holds nothing of them.

    A feature that no other user has goes too: its name may be an address, and its weights are
    then that user's own. Returns whether the files were written.
    """
    stored = json.loads((folder / "users.json").read_text())
    ids = [NOBODY if is_erased(id_) else id_ for id_ in stored["ids"]]
    gone = np.array([id_ == NOBODY for id_ in ids], bool)
    arrays = numpy_files.load_file(folder / "users.safetensors")
    for array in arrays.values():
        array[gone] = 0
    unused = ~np.isin(np.arange(len(stored["features"])), arrays["tokens"][arrays["values"] != 0])
    names = [f"(erased {n})" if unused[n] else name for n, name in enumerate(stored["features"])]
    if (ids, names) == (stored["ids"], stored["features"]):
        return False

    weights = torch_files.load_file(folder / "weights.safetensors")
    shapes = partial(_shapes, json.loads((folder / "model.json").read_text()))
    # No model declares which of its axes run over users or features: they grow with one more.
    for blanked, small, larger in (
        (gone, shapes(users=2, features=0), shapes(users=3, features=0)),
        (unused, shapes(users=2, features=1), shapes(users=2, features=2)),
    ):
        for key, axis in _grown_axes(small, larger) if blanked.any() else ():
            weights[key] = _with_mean_at(weights[key], axis, torch.from_numpy(blanked))
    weights |= _neighbours_without(weights, torch.from_numpy(gone))
    target.mkdir(parents=True)
    torch_files.save_file(weights, target / "weights.safetensors")
    numpy_files.save_file(arrays, target / "users.safetensors")
    (target / "users.json").write_text(json.dumps(stored | {"ids": ids, "features": names}))
    return True


def _shapes(description: dict[str, Any], users: int, features: int) -> Shapes:
    """The shapes of a described model's tensors, for so many users and user features."""
    name, rows = description["model"], replace(Features.none(users), names=[""] * features)
    config = config_class(name).model_validate(description["config"])
    entities = Entities(Vocabulary([NOBODY] * users), rows), Entities.plain(["a", "b"])
    tensors = model_class(name)(config, *entities).state_dict()
    return {key: tensor.shape for key, tensor in tensors.items()}


def _grown_axes(small: Shapes, larger: Shapes) -> list[tuple[str, int]]:
    return [
        (key, axis)
        for key, shape in small.items()
        for axis, size in enumerate(shape)
        if larger[key][axis] != size
    ]


def _with_mean_at(tensor: Tensor, axis: int, blanked: Tensor) -> Tensor:
    """Fill the blanked rows with the mean of the others, which SSE-PT gives a new user.

    Rows that were blanked earlier are filled anew, as the old mean would give away a row.
    """
    rows = tensor.movedim(axis, 0).clone()
    rows[blanked] = rows[~blanked].mean(dim=0).nan_to_num()
    return rows.movedim(0, axis).contiguous()


def _neighbours_without(weights: Weights, gone: Tensor) -> Weights:
    """The neighbours' sparse matrices, without the events of the users who have gone."""
    matrices = [
        key.removesuffix("offsets")
        for key in weights
        if key.startswith(NEIGHBOURS) and key.endswith(".offsets")
    ]
    changed: Weights = {}
    for matrix in matrices:
        offsets, columns = weights[f"{matrix}offsets"], weights[f"{matrix}columns"]
        kept = ~gone[weights[f"{NEIGHBOURS}users"][columns]]
        kept_before = torch.cat([torch.zeros(1, dtype=torch.int64), kept.cumsum(0)])
        changed[f"{matrix}offsets"] = kept_before[offsets].to(offsets.dtype)
        changed[f"{matrix}columns"] = columns[kept]
        changed[f"{matrix}values"] = weights[f"{matrix}values"][kept]
    return changed
