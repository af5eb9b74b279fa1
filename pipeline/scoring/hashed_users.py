"""A model's users as a table of hashes on disk, so that no worker holds every user's id."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from models.data.dataset import Entities
from models.data.files import entities_of, features_of
from models.data.vocabulary import UNKNOWN, Vocabulary

HASHES, NAMES = "users.npy", "user_features.json"


class HashedVocabulary(Vocabulary):
    """Finds the index of an id, but not the id of an index. A machine's workers share its pages."""

    def __init__(self, file: Path) -> None:
        self.hashes, self.rows = np.load(file, mmap_mode="r")

    def __len__(self) -> int:
        return len(self.hashes)

    def indexes(self, ids: Sequence[str]) -> np.ndarray:
        wanted, found = _hashes(ids), np.full(len(ids), UNKNOWN, np.int32)
        first, stop = (np.searchsorted(self.hashes, wanted, side) for side in ("left", "right"))
        found[first < stop] = self.rows[first[first < stop]]
        return found


def write_hashed_users(model: Path, target: Path) -> None:
    users = entities_of(model, "users")
    order = np.argsort(hashes := _hashes(users.vocabulary.ids), kind="stable")
    target.mkdir(parents=True, exist_ok=True)
    np.save(target / HASHES, np.stack([hashes[order], order.astype(np.uint64)]))
    (target / NAMES).write_text(json.dumps(users.features.names))


def read_hashed_users(model: Path, target: Path) -> Entities:
    names = json.loads((target / NAMES).read_text())
    return Entities(HashedVocabulary(target / HASHES), features_of(model, "users", names))


def _hashes(ids: Sequence[str]) -> np.ndarray:
    return np.fromiter((xxh3_64_intdigest(id_.encode()) for id_ in ids), np.uint64, len(ids))
