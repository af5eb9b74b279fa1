"""The item file's variants, as products."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from models.data.products import Products
from pipeline.project import Project
from pipeline.tables.declarations import ITEMS
from pipeline.tables.files import Files


def products_of(project: Project) -> Products:
    """Enough to pool events. Choosing a variant also takes `with_clicks`."""
    items = project.tables.files(ITEMS).dataset()
    variants = items.to_table(["item_id", "parent_id"], pc.field("parent_id").is_valid())
    if not len(variants):
        return Products()
    named = pa.concat_arrays([column.combine_chunks() for column in variants.columns])
    titles = items.to_table(["item_id", "title"], pc.field("item_id").isin(named))
    return Products(
        *(dict(zip(*each.to_pydict().values(), strict=True)) for each in (variants, titles))
    )


def unavailable_items(project: Project) -> list[str]:
    items = project.tables.files(ITEMS).dataset()
    return items.to_table(["item_id"], ~pc.field("available"))["item_id"].to_pylist()


def with_clicks(products: Products, sequences: Files) -> Products:
    if not products:
        return products
    clicks = Counter[str]()
    for batch in sequences.dataset().to_batches(["item_ids", "clicked"], batch_size=1 << 14):
        counts = batch["item_ids"].flatten().filter(batch["clicked"].flatten()).value_counts()
        clicks.update(dict(zip(*(each.to_pylist() for each in counts.flatten()), strict=True)))
    return replace(products, clicks={id_: clicks[id_] for id_ in products.parents})
