"""Let a return take its purchase back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PAIR = ["user_id", "item_id"]


def without_undone(clicks: pa.Table) -> pa.Table:
    """Drop each row that undoes, and with it its user's latest click on the item up to then."""
    undoes = clicks["undoes"].fill_null(False)
    if not pc.any(undoes).as_py():
        return clicks
    rows = clicks.set_column(clicks.column_names.index("undoes"), "undoes", undoes)
    rows = rows.append_column("row", pa.array(np.arange(len(rows))))
    rows = rows.join(rows.filter(undoes).select(PAIR), PAIR, join_type="left semi")
    # Where a log has only dates, a return on the day of its purchase comes after it.
    order = (*PAIR, "event_time", "undoes", "event_order", "basket_id", "weight")
    rows = rows.sort_by([(name, "ascending") for name in order])
    is_kept = np.ones(len(clicks), bool)
    standing: dict[tuple[str, str], list[int]] = {}
    columns = rows.select([*PAIR, "clicked", "undoes", "row"]).to_pydict().values()
    for user, item, clicked, is_undo, row in zip(*columns, strict=True):
        earlier = standing.setdefault((user, item), [])
        if is_undo:
            is_kept[[row, earlier.pop() if earlier else row]] = False
        elif clicked:
            earlier.append(row)
    return clicks.filter(is_kept)
