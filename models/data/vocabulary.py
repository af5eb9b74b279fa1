"""The map between external string ids and internal indexes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import repeat
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

UNKNOWN, _NOT_ASKED = -1, -2
# From one vocabulary to another, for as long as both live: each batch of users needs the same.
_MAPS: "WeakKeyDictionary[Vocabulary, WeakKeyDictionary[Vocabulary, np.ndarray]]"
_MAPS = WeakKeyDictionary()
_SHARED: "WeakValueDictionary[int, Vocabulary]" = WeakValueDictionary()


class Vocabulary:
    _in_hash_order = False

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = list(ids)

    @staticmethod
    def shared(ids: list[str]) -> "Vocabulary":
        """One object for equal ids. A release's models then need no translation between them."""
        known = _SHARED.setdefault(hash(tuple(ids)), own := Vocabulary(ids))
        return known if known.ids == ids else own

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def indexes(self, ids: Sequence[str]) -> np.ndarray:
        """The index of each id, or UNKNOWN."""
        return np.fromiter(map(self._index_of.get, ids, repeat(UNKNOWN)), np.int32, len(ids))

    def lookup(self, indexes: np.ndarray) -> list[str]:
        return list(map(self.ids.__getitem__, indexes.tolist()))

    def translate(self, indexes: np.ndarray, other: "Vocabulary") -> np.ndarray:
        """The indexes of the same ids in `other`; UNKNOWN stays UNKNOWN."""
        if other is self:
            return indexes
        maps = _maps_of(self)
        if other not in maps:
            maps[other] = np.append(np.full(len(self), _NOT_ASKED, np.int32), np.int32(UNKNOWN))
        # A batch of users names few of a large catalogue's ids, so only those are looked up.
        found = (known := maps[other])[indexes]
        if (is_open := found == _NOT_ASKED).any():
            new = np.flatnonzero(np.bincount(indexes[is_open]))
            known[new] = other.indexes(self.lookup(new))
            found = known[indexes]
        return found

    def continuing(self, known: "Vocabulary", used: np.ndarray) -> "Vocabulary":
        """`known`, extended by the ids at the rising indexes `used`."""
        if len(known) or not self._in_hash_order:
            found = known.extended(self.lookup(used))
        elif len(used) == len(self):
            return self
        else:  # no id has to be hashed or looked up again
            found, there = Vocabulary(self.lookup(used)), np.full(len(self) + 1, UNKNOWN, np.int32)
            there[used], found._in_hash_order = np.arange(len(used)), True
            _maps_of(self)[found], _maps_of(found)[self] = (
                there,
                np.append(used, UNKNOWN).astype("i4"),
            )
        return found

    def extended(self, ids: Iterable[str]) -> "Vocabulary":
        """Append the new ids, keeping every existing index.

        Equal scores are ranked by index, so new ids go in hash order: a tie then says nothing
        about an item's id, age or popularity.
        """
        new = set(ids).difference(self._index_of)
        if not new:
            return self
        found = Vocabulary([*self.ids, *sorted(new, key=_hash)])
        found._in_hash_order = not len(self)
        return found


def _maps_of(source: Vocabulary) -> "WeakKeyDictionary[Vocabulary, np.ndarray]":
    return _MAPS.setdefault(source, WeakKeyDictionary())


def parts_of(ids: Sequence[str], parts: int) -> np.ndarray:
    """Each id's part, from 0. It rises with the order of `extended`."""
    shares = np.fromiter((int.from_bytes(_hash(id_)[:4]) for id_ in ids), np.int64, len(ids))
    return shares * parts >> 32


def _hash(id_: str) -> bytes:
    return blake2b(id_.encode(), digest_size=16).digest()
