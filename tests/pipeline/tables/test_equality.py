import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pipeline.tables.equality import ROWS_IN_CACHE, places_among_equals, row_hashes

SCHEMA = pa.schema({"first": pa.string(), "second": pa.string(), "number": pa.float64()})
TEXTS = st.none() | st.builds(
    str.__add__, st.sampled_from(["", "same start"]), st.text("a\0é", max_size=2)
)
ROWS = st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([None, 0.0, -0.0, 4.5])), max_size=30)


def as_table(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


@given(ROWS)
def test_a_rows_hash_follows_its_values_and_not_its_neighbours(rows):
    table = as_table(rows)
    hashes = row_hashes(table, SCHEMA.names).tolist()
    assert hashes == [row_hashes(as_table([row]), SCHEMA.names)[0] for row in rows]
    assert hashes[1:] == row_hashes(table[1:], SCHEMA.names).tolist()
    assert len(set(hashes)) == len(set(rows)) == len(set(zip(rows, hashes, strict=True)))


def test_places_among_equals():
    rows = [("a", None, 1.0)] * 3 + [("a", "", 1.0), ("a", "", None), ("a", "", None)]
    assert list(places_among_equals(as_table(rows), SCHEMA.names)) == [0, 1, 2, 0, 0, 1]


def test_a_long_table_is_hashed_to_its_end():
    rows = [("a", str(number), None) for number in range(ROWS_IN_CACHE + 2)]
    hashes = row_hashes(as_table(rows), SCHEMA.names)
    assert hashes[-4:].tolist() == row_hashes(as_table(rows[-4:]), SCHEMA.names).tolist()
