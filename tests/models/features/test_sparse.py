import numpy as np
import pytest

from models.counts.sparse import SparseRows
from models.data.histories import Histories

ROWS, ITEMS = 30, 40


def drawn(rows, seed):
    rng = np.random.default_rng(seed)
    dense = rng.random((rows, ITEMS)) * (rng.random((rows, ITEMS)) < rng.random((rows, 1)) ** 2)
    return dense, SparseRows.of_pairs(*dense.nonzero(), dense[dense > 0], dense.shape)


def as_dense(rows):
    return rows.at(np.tile(np.arange(ITEMS), (len(rows), 1)))[0]


def test_a_product_equals_the_dense_one():
    (left, own), (right, table) = drawn(ROWS, 0), drawn(ITEMS, 1)
    assert as_dense(own @ table) == pytest.approx(left @ right, rel=1e-5)


def test_rows_are_looked_up_in_any_order_and_an_unknown_column_is_0():
    dense, table = drawn(ITEMS, 1)
    rows = np.random.default_rng(0).integers(ITEMS, size=200)
    found = table.at(np.tile([*range(ITEMS), -1], (200, 1)), rows)[0]
    assert found == pytest.approx(np.pad(dense[rows], ((0, 0), (0, 1))))


def test_the_best_are_the_highest_that_are_permitted_and_not_excluded():
    dense, own = drawn(ROWS, 2)
    seen, permitted = np.arange(ROWS, dtype="i4"), np.arange(ITEMS) % 5 > 0
    excluded = Histories(seen, np.arange(ROWS + 1), seen, np.ones(ROWS, bool), np.zeros(ROWS, int))
    dense[seen, seen] = dense[:, ~permitted] = 0
    for row, found in zip(dense, own.best(6, permitted, [excluded])[0], strict=True):
        assert set(found) - {-1} == {item for item in np.argsort(-row)[:6] if row[item]}


def test_a_table_is_the_same_however_few_rows_are_summed_at_once(monkeypatch):
    (left, own), (right, table) = drawn(ROWS, 0), drawn(ITEMS, 1)
    monkeypatch.setattr("models.counts.sparse.ENTRIES_AT_ONCE", 50)
    ranges = table.offsets[own.columns], table.offsets[own.columns + 1]
    product = left @ right
    expected = product * (product >= np.sort(product)[:, -3:-2])
    assert as_dense(own.best_of_sums(*ranges, table, np.full(ROWS, 3))) == pytest.approx(
        expected, rel=1e-5
    )
