"""Finding the equal rows of an Arrow table. A null equals a null."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NULL, ODD = np.uint64(0xA5A5_A5A5_A5A5_A5A5), np.uint64(0x9E37_79B9_7F4A_7C15)
WORD, ROWS_IN_CACHE = 8, 1 << 15
LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(WORD + 1)], np.uint64)


def row_hashes(rows: pa.Table, columns: Iterable[str]) -> np.ndarray:
    """Hash each row's values in `columns` to 64 bits."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in columns:
        for start in range(0, len(rows), ROWS_IN_CACHE):
            part = hashes[start : start + ROWS_IN_CACHE]
            part ^= _as_bits(rows[name].slice(start, ROWS_IN_CACHE).combine_chunks())
            _mixed(part)
    return hashes


def places_among_equals(rows: pa.Table, columns: Iterable[str]) -> np.ndarray:
    """Number each run of equal rows from 0. The rows must be sorted by `columns`."""
    positions, repeats = np.arange(len(rows)), np.ones(len(rows), bool)
    for name in columns:
        this, before = rows[name][1:], rows[name][:-1]
        both_null = pc.and_(this.is_null(), before.is_null())
        repeats[1:] &= pc.coalesce(pc.equal(this, before), both_null).to_numpy()
    return positions - np.maximum.accumulate(np.where(repeats, 0, positions))


def _mixed(bits: np.ndarray) -> np.ndarray:
    """In place."""
    for _ in range(2):
        bits *= ODD
        bits ^= bits >> np.uint64(32)
    return bits


def _as_bits(column: pa.Array) -> np.ndarray | np.uint64:
    if column.null_count == len(column):
        return NULL
    if pa.types.is_string(column.type):
        return np.where(column.is_null().to_numpy(zero_copy_only=False), NULL, _text_hashes(column))
    if pa.types.is_floating(column.type):
        column = pc.add(column, 0.0)  # turns -0 into 0
    return column.view(pa.uint64()).fill_null(NULL).to_numpy()


def _text_hashes(texts: pa.StringArray) -> np.ndarray:
    """Hash all texts eight bytes at a time. A library would need a Python object for each."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1].astype(np.int64)
    padded = data.to_pybytes() + bytes(WORD)
    word_at = np.ndarray(len(data) + 1, "<u8", padded, strides=1)
    starts, left = bounds[:-1], np.diff(bounds)
    hashes, rows = _mixed(left.astype(np.uint64)), np.arange(len(texts))
    while len(rows):
        hashes[rows] = _mixed(hashes[rows] ^ (word_at[starts] & LOW_BYTES[np.minimum(left, WORD)]))
        longer = np.flatnonzero(left > WORD)
        rows, starts, left = rows[longer], starts[longer] + WORD, left[longer] - WORD
    return hashes
