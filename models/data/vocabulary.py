"""The map between external string ids and internal indexes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from weakref import WeakKeyDictionary

import numpy as np

UNKNOWN = -1
# From one vocabulary to another, for as long as both live: each batch of users needs the same.
_MAPS: "WeakKeyDictionary[Vocabulary, WeakKeyDictionary[Vocabulary, np.ndarray]]"
_MAPS = WeakKeyDictionary()


class Vocabulary:
    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = list(ids)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {id_: index for index, id_ in enumerate(self.ids)}

    def indexes(self, ids: Sequence[str]) -> np.ndarray:
        """The index of each id, or UNKNOWN."""
        find = self._index_of.get
        return np.fromiter((find(id_, UNKNOWN) for id_ in ids), np.int32, len(ids))

    def lookup(self, indexes: np.ndarray) -> list[str]:
        return [self.ids[index] for index in indexes.tolist()]

    def translate(self, indexes: np.ndarray, other: "Vocabulary") -> np.ndarray:
        """The indexes of the same ids in `other`; UNKNOWN stays UNKNOWN."""
        if other is self:
            return indexes
        maps = _MAPS.setdefault(self, WeakKeyDictionary())
        if other not in maps:
            maps[other] = np.append(other.indexes(self.ids), np.int32(UNKNOWN))
        return maps[other][indexes]

    def extended(self, ids: Iterable[str]) -> "Vocabulary":
        """Append the new ids, keeping every existing index.

        Equal scores are ranked by index, so new ids go in hash order: a tie then says nothing
        about an item's id, age or popularity.
        """
        new = set(ids).difference(self._index_of)
        return Vocabulary([*self.ids, *sorted(new, key=_hash)]) if new else self


def parts_of(ids: Sequence[str], parts: int) -> np.ndarray:
    """Each id's part, from 0. It rises with the order of `extended`."""
    shares = np.fromiter((int.from_bytes(_hash(id_)[:4]) for id_ in ids), np.int64, len(ids))
    return shares * parts >> 32


def _hash(id_: str) -> bytes:
    return blake2b(id_.encode(), digest_size=16).digest()
