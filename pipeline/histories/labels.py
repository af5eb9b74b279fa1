"""The title and category that the event lines had given each item by a day."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables.declarations import ITEM_LABELS
from pipeline.tables.delta import Tables
from pipeline.tables.equality import places_among_equals

LABELS = ("title", "category")


def labels_as_of(tables: Tables, day: date) -> pa.Table:
    """A row for each item, in the order of their ids."""
    rows = tables.files(ITEM_LABELS).dataset().to_table(filter=pc.field("since") <= day)
    rows = rows.sort_by([("item_id", "ascending"), ("since", "descending")])
    is_latest = places_among_equals(rows, ["item_id"]) == 0
    return rows.filter(is_latest).drop_columns("since")
