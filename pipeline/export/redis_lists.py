"""A table's lists as the fields and values of a Redis hash."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from pipeline.export.stores import Part, owner_column
from pipeline.tables.declarations import LIVE, LIVE_DEFAULT, Table
from pipeline.tables.grouping import grouped_by

ROWS_AT_ONCE = 20_000
QUALIFIERS = ("list", "category", "market")  # beside its owner, what tells one list from another
# What a page needs of a row. Only `live` and the default list keep their other columns.
SHOWN = (
    "rank",
    "item_id",
    "similar_id",
    "related_id",
    "score",
    "reason",
    "reason_item_ids",
    "due_date",
)
ESCAPES = str.maketrans({"%": "%25", ":": "%3A", "/": "%2F"})

Row = dict[str, Any]


def is_one_list(part: Part) -> bool:
    """As the default list is, where there are no markets."""
    return part.table is LIVE_DEFAULT and not part.rows.count_rows(pc.field("market").is_valid())


def field_of(table: Table, row: Row) -> str:
    """Such as `17850`, `buy_again:17850`, `departments/Mugs:17850`, `de:85123A` or `de`."""
    names = (row[name] for name in QUALIFIERS if name in table.key and row[name] is not None)
    qualifier = "/".join(name.translate(ESCAPES) for name in names)
    owner = owner_column(table)
    return ":".join([*[qualifier] * bool(qualifier), *([row[owner]] if owner else [])])


def as_json(table: Table, rows: list[Row]) -> str:
    owner = owner_column(table)
    if table in (LIVE, LIVE_DEFAULT):
        unused = {
            owner,
            *(
                name
                for name in ("category", "market", "due_date")
                if not rows or rows[0].get(name) is None
            ),
        }
        return _dumped([{k: v for k, v in row.items() if k not in unused} for row in rows])
    shown = [name for name in SHOWN if name in table.columns and name != owner]
    rounded = (row | {"score": float(f"{row['score']:.3g}")} for row in rows)
    return _dumped([{k: row[k] for k in shown if row[k] not in (None, [])} for row in rounded])


def _dumped(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def lists_in(part: Part, scratch: Path) -> Iterator[tuple[str, str]]:
    """Each field with its list. A user's list by category also has a field that names them."""
    table, owner = part.table, owner_column(part.table)
    first = [name for name in (owner, "list", "date", "model", "serving") if name in table.columns]
    keys = [*first, *(name for name in QUALIFIERS[1:] if name in table.key)]
    order = [(name, "ascending") for name in (*keys, "rank")]
    for some in grouped_by(part.rows, owner, scratch) if owner else [part.rows.to_table()]:
        batches = some.sort_by(order).to_batches(ROWS_AT_ONCE)
        every_row = (row for batch in batches for row in batch.to_pylist())
        for _, own in groupby(every_row, itemgetter(*first)):
            lists = [list(rows) for _, rows in groupby(own, itemgetter(*keys))]
            yield from ((field_of(table, rows[0]), as_json(table, rows)) for rows in lists)
            if owner and lists[0][0].get("category") is not None:
                lists.sort(key=lambda rows: -sum(row["score"] for row in rows))
                names = [rows[0]["category"] for rows in lists]
                yield field_of(table, lists[0][0] | {"category": None}), _dumped(names)
