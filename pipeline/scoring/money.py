"""Each product's usual line value, from a night's sequences."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from models.data.products import Products
from models.ranking.money import usual_values
from pipeline.tables.files import Files

USERS_AT_ONCE, STEPS = 1 << 14, 64


def usual_values_in(sequences: Files, products: Products) -> dict[str, float]:
    """Only the count of each item's distinct values is held, and they are rounded to 1 in STEPS."""
    counts = None
    columns = ["item_ids", "clicked", "values"]
    for batch in sequences.dataset().to_batches(
        columns, pc.field("values").is_valid(), batch_size=USERS_AT_ONCE
    ):
        lines = pa.table([each.flatten() for each in batch.columns], columns)
        lines = lines.filter(pc.field("clicked") & pc.is_finite(pc.field("values")))
        fractions, powers = np.frexp(lines["values"].to_numpy())
        values = np.ldexp(np.rint(fractions * 2 * STEPS) / (2 * STEPS), powers)
        found = pd.DataFrame({"item_id": lines["item_ids"], "value": values}).value_counts()
        counts = found if counts is None else counts.add(found, fill_value=0)
    if counts is None:
        return {}
    ids, values = (counts.index.get_level_values(name).to_numpy() for name in ("item_id", "value"))
    return usual_values(products.ids_for(ids), values, counts.to_numpy())
