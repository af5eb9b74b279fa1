"""An earlier night's lists under today's item rules, and the gate on what is left of them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from models.ranking.rules import MAIN, ItemRules, within_cap
from pipeline.config.gates import Gates
from pipeline.errors import GateError
from pipeline.tables.files import Files
from pipeline.tables.grouping import grouped_by

log = logging.getLogger(__name__)

BLOCKED = "The lists gate blocked the rollback, and what is served stays as it is."
ADVICE = (
    "Check items.columns.available and the rules under publish. After mending the item file, run "
    "`nightrec ingest`. To go on all the same, set gates.actions.users_covered to warn."
)


def require_coverage(gates: Gates, rules: ItemRules, lists: Files, default: Files) -> None:
    """Stop where the rules would leave too many users, or all visitors, without a list.

    The lists passed the whole gate on their own night, and can only lose rows now.
    """
    faults, share = [], _share_kept(lists.only(list=MAIN).dataset(), rules)
    if share < gates.min_users_covered:
        faults.append(f"users covered: saw {share:.4g}, wanted at least {gates.min_users_covered}.")
    if (items := _ids(default.dataset(), "item_id")) and not rules.permits(items).any():
        faults.append(f"default list: today's item rules forbid all of its {len(items)} items.")
    if faults and gates.actions.users_covered == "stop":
        raise GateError("\n  ".join([BLOCKED, *faults, ADVICE]), "users covered", share)
    for fault in faults:
        log.warning("warned: %s", fault)


def _share_kept(rows: ds.Dataset, rules: ItemRules) -> float:
    """The share of the users who keep a row. The category cap never takes a user's last."""
    if not (forbidden := _forbidden(rows, rules)):
        return 1
    kept = rows.filter(~pc.field("item_id").isin(forbidden))
    return len(_ids(kept, "user_id")) / len(_ids(rows, "user_id"))


def may_drop_rows(rules: ItemRules, *lists: Files) -> bool:
    """If not, the files can be copied as they are, which is several times quicker."""
    return bool(rules.max_per_category or rules.sold_in) or any(
        _forbidden(each.dataset(), rules) for each in lists
    )


def _forbidden(rows: ds.Dataset, rules: ItemRules) -> list[str]:
    return [id_ for id_ in _ids(rows, "item_id") if not rules.permit(id_)]


def _ids(rows: ds.Dataset, column: str) -> list[str]:
    found = [batch[column].unique() for batch in rows.to_batches([column])]
    return list(pa.chunked_array(found, pa.string()).unique().to_pylist())


def by_rules(files: Files, rules: ItemRules, scratch: Path) -> Iterator[pa.Table]:
    """Yield the lists without the rows that the rules forbid, with their ranks closed up."""
    table = files.table
    *owners, listed = (name for name in table.columns if name.endswith("_id"))
    keys = [name for name in table.key if name != "rank"]
    rows = files.dataset()
    for part in grouped_by(rows, owners[0], scratch) if owners else [rows.to_table()]:
        if len(part):
            yield _filtered(part, _list_numbers(part, keys), listed, rules)


def lists_by_rules(
    lists: Files, names: list[str], rules: ItemRules, scratch: Path
) -> Iterator[pa.Table]:
    """Apply `by_rules` to some of a serving's lists."""
    # A pin or a list by category may rightly exceed the cap.
    uncapped = replace(rules, max_per_category=None)
    for name in names:
        yield from by_rules(lists.only(list=name), rules if name == MAIN else uncapped, scratch)


def _filtered(rows: pa.Table, lists: np.ndarray, listed: str, rules: ItemRules) -> pa.Table:
    encoded = rows[listed].combine_chunks().dictionary_encode()
    ids, items = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    positions = rows["rank"].to_numpy() - 1
    usable = np.zeros((lists.max() + 1, positions.max() + 1), bool)
    markets = rows["market"].combine_chunks().dictionary_encode("encode")
    permitted = np.stack([rules.permits_in(each, ids) for each in markets.dictionary.to_pylist()])
    usable[lists, positions] = permitted[markets.indices.to_numpy(), items]
    is_by_category = "category" in rows.column_names and not rows["category"].null_count
    if rules.max_per_category and not is_by_category:
        indexes = np.zeros(usable.shape, np.int32)
        indexes[lists, positions] = items
        codes = rules.category_codes(ids)[indexes]
        usable = within_cap(codes, usable, rules.max_per_category, usable.shape[1])
    ranks = pa.array(usable.cumsum(axis=1, dtype=np.int32)[lists, positions])
    rows = rows.set_column(rows.column_names.index("rank"), "rank", ranks)
    return rows.filter(usable[lists, positions])


def _list_numbers(rows: pa.Table, keys: list[str]) -> np.ndarray:
    """For each row a number from 0, which is equal within one list."""
    numbers = np.zeros(len(rows), np.int64)
    for name in keys:
        codes = rows[name].combine_chunks().dictionary_encode("encode").indices.to_numpy()
        numbers = np.unique(numbers << 31 | codes, return_inverse=True)[1]
    return numbers
