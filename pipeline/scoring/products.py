"""The item file's variants, as products."""

from collections import Counter
from dataclasses import replace

import pyarrow.compute as pc

from models.data.products import Products
from pipeline.project import Project
from pipeline.tables.declarations import ITEMS
from pipeline.tables.files import Files


def products_of(project: Project) -> Products:
    """Enough to pool events. Choosing a variant also takes `with_clicks`."""
    items = project.tables.files(ITEMS).dataset()
    variants = items.to_table(["item_id", "parent_id", "title"], pc.field("parent_id").is_valid())
    ids, parents, titles = variants.to_pydict().values()
    return Products(dict(zip(ids, parents, strict=True)), dict(zip(ids, titles, strict=True)))


def with_clicks(products: Products, sequences: Files) -> Products:
    if not products:
        return products
    clicks = Counter[str]()
    for batch in sequences.dataset().to_batches(["item_ids", "clicked"], batch_size=1 << 14):
        counts = batch["item_ids"].flatten().filter(batch["clicked"].flatten()).value_counts()
        clicks.update(dict(zip(*(each.to_pylist() for each in counts.flatten()), strict=True)))
    return replace(products, clicks={id_: clicks[id_] for id_ in products.parents})
