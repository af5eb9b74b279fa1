"""The table `served`: a copy of the lists that were live, which no backfill rewrites."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from models.ranking.rules import ItemRules, within_cap
from pipeline.releases.entries import Serving
from pipeline.tables.declarations import SERVED
from pipeline.tables.delta import Tables
from pipeline.tables.files import Files


def keep_lists(tables: Tables, serving: Serving, rows: Files) -> None:
    with tables.staged(SERVED, rows, under=f"serving={serving.id}") as staged:
        tables.commit(staged, [serving.id])


def lists_of(tables: Tables, serving: Serving) -> Files | None:
    """The lists' files, laid out like those of `live`; None where they have been pruned."""
    files = tables.files(SERVED).only(serving=serving.id)
    return replace(files, root=files.root / f"serving={serving.id}") if files.paths else None


def copy_by_rules(rules: ItemRules, source: Path, target: Path) -> None:
    """Copy a file of whole lists without the rows that the rules forbid, and close the ranks."""
    rows = pq.read_table(source, partitioning=None)
    encoded = rows["item_id"].combine_chunks().dictionary_encode()
    ids, items = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    keep = rules.permits(ids)[items]
    if keep.all() and not rules.max_per_category:
        target.write_bytes(source.read_bytes())
        return
    users, positions = np.zeros(len(rows), np.int64), rows["rank"].to_numpy() - 1
    if "user_id" in rows.column_names:
        users = rows["user_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    usable = np.zeros((users.max() + 1, positions.max() + 1), bool)
    usable[users, positions] = keep
    if rules.max_per_category:
        listed = np.zeros(usable.shape, np.int32)
        listed[users, positions] = items
        codes = rules.category_codes(ids)[listed]
        usable = within_cap(codes, usable, rules.max_per_category, usable.shape[1])
    ranks = pa.array(usable.cumsum(axis=1, dtype=np.int32)[users, positions])
    rows = rows.set_column(rows.column_names.index("rank"), "rank", ranks)
    pq.write_table(rows.filter(usable[users, positions]), target)
