"""A trained model as data: JSON and safetensors in one folder, and nothing that runs."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors import torch as torch_files

from models.base import Model
from models.counts.files import COUNTS, counts_for, save_counts
from models.data.dataset import Entities
from models.data.files import SIDES, entities_of, save_entities
from models.device import CPU
from models.errors import ModelError
from models.registry import config_class, model_class

FORMAT = 3
DESCRIPTION = "model.json"
FILES = [DESCRIPTION, "weights.safetensors"]
FILES += [f"{side}.{kind}" for side in SIDES for kind in ("json", "safetensors")]


def save_model(name: str, model: Model, folder: Path) -> None:
    """With the counts that the model reads, if it has been given any."""
    folder.mkdir(parents=True, exist_ok=True)
    # Every setting is written out, so a later change of a default leaves this model as it is.
    description = {"format": FORMAT, "model": name, "config": model.config.model_dump(mode="json")}
    description["counts"] = model.counts is not None
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))
    weights = {key: tensor.cpu() for key, tensor in model.state_dict().items()}
    torch_files.save_file(weights, folder / "weights.safetensors")
    if model.counts:
        save_counts(model.counts, folder)
        return
    for side, entities in zip(SIDES, (model.users, model.items), strict=True):
        save_entities(entities, folder, side)


def load_model(
    folder: Path, device: torch.device = CPU, users: Entities | None = None, counts: bool = True
) -> Model:
    """`users` stands in for the stored ones, for a process that must not hold all their ids."""
    description = json.loads((folder / DESCRIPTION).read_text())
    if description["format"] > FORMAT:
        raise ModelError(
            f"{folder}: model format {description['format']} is newer than this nightrec reads "
            f"({FORMAT}).\nUpgrade nightrec."
        )
    name = description["model"]
    config = config_class(name).model_validate(description["config"])
    users, items = (
        entities_of(folder, "users") if users is None else users,
        entities_of(folder, "items"),
    )
    model = model_class(name)(config, users, items)
    model.load_state_dict(torch_files.load_file(folder / "weights.safetensors"))
    if counts and description.get("counts"):
        model = model.with_counts(counts_for(folder, users, items))
    return model.placed(device).eval()


def damaged_file(folder: Path) -> Path | None:
    """A stored model's first file that is missing or cut short. The weights are not read."""
    paths = [folder / name for name in FILES]
    for path in paths:
        try:
            with path.open("rb") as file:  # safetensors calls any file that it cannot open missing
                content = json.load(file) if path.suffix == ".json" else safe_open(path, "np")
        except (FileNotFoundError, ValueError, SafetensorError):
            return path
        if isinstance(content, dict) and content.get("counts"):
            paths.append(folder / COUNTS)
    return None
