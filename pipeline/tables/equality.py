"""Finding the equal rows of an Arrow table. A null equals a null."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

NULL, ODD = np.uint64(0xA5A5_A5A5_A5A5_A5A5), np.uint64(0x9E37_79B9_7F4A_7C15)


def row_hashes(rows: pa.Table, columns: Iterable[str]) -> np.ndarray:
    """64 bits a row: equal for rows with equal values in `columns`, and rarely for others."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in columns:
        hashes ^= _as_bits(rows[name].combine_chunks())
        for _ in range(2):
            hashes *= ODD
            hashes ^= hashes >> np.uint64(32)
    return hashes


def places_among_equals(rows: pa.Table, columns: Iterable[str]) -> np.ndarray:
    """For rows sorted by `columns`: 0 for the first of those that are equal, then 1, and so on."""
    places, repeats = np.arange(len(rows)), np.ones(len(rows), bool)
    for name in columns:
        this, before = rows[name][1:], rows[name][:-1]
        both_null = pc.and_(this.is_null(), before.is_null())
        repeats[1:] &= pc.coalesce(pc.equal(this, before), both_null).to_numpy()
    return places - np.maximum.accumulate(np.where(repeats, 0, places))


def as_bytes(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return texts.cast(pa.binary()).to_numpy(zero_copy_only=False)


def _as_bits(column: pa.Array) -> np.ndarray | np.uint64:
    if column.null_count == len(column):
        return NULL
    if pa.types.is_string(column.type):
        encoded = column.dictionary_encode()
        distinct = np.fromiter(map(xxh3_64_intdigest, as_bytes(encoded.dictionary)), np.uint64)
        bits = pa.array(distinct).take(encoded.indices)
    elif pa.types.is_floating(column.type):
        bits = pc.add(column, 0.0).view(pa.uint64())  # turns -0 into 0
    else:
        bits = column.view(pa.uint64())
    return bits.fill_null(NULL).to_numpy()
