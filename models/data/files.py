"""Users, items and histories as files: ids and names as JSON, and arrays as safetensors."""

import json
from dataclasses import fields
from pathlib import Path

from safetensors import numpy as numpy_files

from models.data.dataset import Dataset, Entities
from models.data.features import Features
from models.data.histories import Histories
from models.data.vocabulary import Vocabulary

SIDES = ("users", "items")
HISTORIES = "histories.safetensors"


def save_entities(entities: Entities, folder: Path, side: str) -> None:
    features = entities.features
    names = {"ids": entities.vocabulary.ids, "features": features.names}
    (folder / f"{side}.json").write_text(json.dumps(names))
    arrays = {"tokens": features.tokens, "values": features.values}
    arrays |= {} if features.text is None else {"text": features.text}
    numpy_files.save_file(arrays, folder / f"{side}.safetensors")


def ids_of(folder: Path, side: str) -> list[str]:
    """A stored model's `users` or `items`, without its weights."""
    return json.loads((folder / f"{side}.json").read_text())["ids"]


def entities_of(folder: Path, side: str) -> Entities:
    names = json.loads((folder / f"{side}.json").read_text())
    return Entities(Vocabulary.shared(names["ids"]), features_of(folder, side, names["features"]))


def features_of(folder: Path, side: str, names: list[str]) -> Features:
    arrays = numpy_files.load_file(folder / f"{side}.safetensors")
    return Features(names, arrays["tokens"], arrays["values"], arrays.get("text"))


def save_dataset(data: Dataset, folder: Path) -> None:
    for side, entities in zip(SIDES, (data.users, data.items), strict=True):
        save_entities(entities, folder, side)
    arrays = {each.name: getattr(data.histories, each.name) for each in fields(Histories)}
    numpy_files.save_file({k: v for k, v in arrays.items() if v is not None}, folder / HISTORIES)


def load_dataset(folder: Path) -> Dataset:
    users, items = (entities_of(folder, side) for side in SIDES)
    return Dataset(users, items, Histories(**numpy_files.load_file(folder / HISTORIES)))
