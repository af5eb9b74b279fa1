"""A training's state after an epoch, in one safetensors file that is replaced whole."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

FORMAT = "1"

Weights = dict[str, Tensor]


def save_checkpoint(path: Path, groups: dict[str, Weights], progress: dict[str, Any]) -> None:
    tensors = {
        f"{group}:{name}": tensor.detach().cpu()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file(tensors, partial, {"format": FORMAT, "progress": json.dumps(progress)})
    partial.replace(path)


def load_checkpoint(path: Path) -> tuple[dict[str, Weights], dict[str, Any]]:
    groups: dict[str, Weights] = {}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split(":", 1)
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        return groups, json.loads(file.metadata()["progress"])
