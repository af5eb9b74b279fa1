"""The table `served`: a copy of the lists that were live, which no backfill rewrites."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from models.ranking.rules import MAIN, ItemRules, within_cap
from pipeline.config.lists import Experiment
from pipeline.releases.arms import CONTROL, TREATMENT, in_control
from pipeline.releases.entries import Serving
from pipeline.tables.declarations import SERVED
from pipeline.tables.delta import Tables
from pipeline.tables.files import Copy, Files


def keep_lists(
    tables: Tables, serving: Serving, by_model: Files, named: Files | None = None
) -> None:
    """Copy each user's main list, from the model of their arm, and the named lists."""
    experiment, copies = serving.experiment, []
    models = {TREATMENT: serving.model} | ({CONTROL: experiment.control} if experiment else {})
    for arm, model in models.items():
        copy = Copy(
            by_model.only(model=model), partition={"serving": serving.id, "list": MAIN, "arm": arm}
        )
        copies.append(
            replace(copy, copier=partial(_copy_arm, experiment, arm)) if experiment else copy
        )
    if named:
        copies.append(Copy(named, partition={"serving": serving.id, "arm": TREATMENT}))
    tables.write(SERVED, copies, [serving.id])


def _copy_arm(experiment: Experiment, arm: str, source: Path, target: Path) -> None:
    rows = pq.read_table(source, partitioning=None)
    users = rows["user_id"].combine_chunks().dictionary_encode()
    wanted = in_control(experiment, users.dictionary.to_pylist()) == (arm == CONTROL)
    pq.write_table(rows.filter(wanted[users.indices.to_numpy()]), target)


def lists_of(tables: Tables, serving: Serving) -> Files | None:
    """The files of all its lists; None where they have been pruned."""
    files = tables.files(SERVED).only(serving=serving.id)
    return files if files.paths else None


def copy_by_rules(rules: ItemRules, source: Path, target: Path) -> None:
    """Copy a file of whole lists without the rows that the rules forbid, and close the ranks."""
    rows = pq.read_table(source, partitioning=None)
    encoded = rows["item_id"].combine_chunks().dictionary_encode()
    ids, items = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    keep = rules.permits(ids)[items]
    if keep.all() and not rules.max_per_category:
        target.write_bytes(source.read_bytes())
        return
    users, positions = _list_numbers(rows), rows["rank"].to_numpy() - 1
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


def _list_numbers(rows: pa.Table) -> np.ndarray:
    """For each row a number from 0, which is equal within a user's list for one category."""
    keys = np.zeros(len(rows), np.int64)
    for name in {"user_id", "category"}.intersection(rows.column_names):
        codes = rows[name].combine_chunks().dictionary_encode("encode").indices.to_numpy()
        keys = keys << 31 | codes
    return np.unique(keys, return_inverse=True)[1]
