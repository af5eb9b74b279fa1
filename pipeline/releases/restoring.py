"""An earlier night's lists under today's item rules, and the gate on what is left of them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from models.ranking.rules import MAIN, ItemRules, within_cap
from pipeline.config.gates import Gates
from pipeline.errors import GateError
from pipeline.project import Project
from pipeline.scoring.policy import todays_policy
from pipeline.tables.files import Files
from pipeline.tables.grouping import grouped_by

log = logging.getLogger(__name__)

BLOCKED = "The lists gate blocked the rollback, and what is served stays as it is."
ADVICE = (
    "Check items.columns.available and the rules under publish. After mending the item file, run "
    "`nightrec ingest`. To go on all the same, set gates.actions.users_covered to warn."
)


ArmRules = Mapping[str, ItemRules]  # by arm; under "" for all who have none of their own


def todays_rules(project: Project) -> ArmRules:
    return {arm: todays_policy(project, arm).items for arm in ("", *project.config.arms)}


def require_coverage(gates: Gates, rules: ArmRules, lists: Files, default: Files) -> None:
    """Stop where the rules would leave too many users, or all visitors, without a list.

    The lists passed the whole gate on their own night, and can only lose rows now.
    """
    faults, share = _default_faults(default.dataset(), rules[""]), share_covered(lists, rules)
    if share < gates.min_users_covered:
        faults.append(f"users covered: saw {share:.4g}, wanted at least {gates.min_users_covered}.")
    if faults and gates.actions.users_covered == "stop":
        raise GateError("\n  ".join([BLOCKED, *faults, ADVICE]), "users covered", share)
    for fault in faults:
        log.warning("warned: %s", fault)


def _default_faults(default: ds.Dataset, rules: ItemRules) -> list[str]:
    faults = []
    for market, rows in _by_market(default):
        items, name = (
            _ids(rows, "item_id"),
            f"default list of {market}" if market else "default list",
        )
        if market is None and rules.sold_in:
            faults.append("markets: these lists were made without them.")
        if not rules.permits_in(market, items).any():
            faults.append(f"{name}: today's item rules forbid all of its {len(items)} items.")
    return faults


def share_covered(lists: Files, rules: ArmRules) -> float:
    """The share of the main list's users who keep a row. The cap never takes a user's last."""
    if not may_drop_rows(rules, lists.only(list=MAIN)):
        return 1
    users = kept = 0
    for files, own in _by_arm(lists.only(list=MAIN), rules):
        for market, rows in _by_market(files.dataset()):
            items = _ids(rows, "item_id")
            permitted = pa.array(items, pa.string()).filter(own.permits_in(market, items))
            users += len(_ids(rows, "user_id"))
            kept += len(_ids(rows.filter(pc.field("item_id").isin(permitted)), "user_id"))
    return kept / users if users else 1


def may_drop_rows(rules: ArmRules, *lists: Files) -> bool:
    """If not, the files can be copied as they are, which is several times quicker."""
    if any(own.max_per_category or own.sold_in for own in rules.values()):
        return True
    items = [id_ for each in lists for id_ in _ids(each.dataset(), "item_id")]
    return not all(own.permits(items).all() for own in rules.values())


def _by_arm(lists: Files, rules: ArmRules) -> Iterator[tuple[Files, ItemRules]]:
    return ((lists.only(arm=arm), rules.get(arm, rules[""])) for arm in lists.values("arm"))


def _by_market(rows: ds.Dataset) -> Iterator[tuple[str | None, ds.Dataset]]:
    market = pc.field("market")
    for name in _ids(rows, "market"):
        yield name, rows.filter(market.is_null() if name is None else market == name)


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
    lists: Files, names: list[str], rules: ArmRules, scratch: Path
) -> Iterator[pa.Table]:
    """Apply `by_rules` to some of a serving's lists."""
    for name in names:
        for files, own in _by_arm(lists.only(list=name), rules):
            # A pin or a list by category may rightly exceed the cap.
            uncapped = replace(own, max_per_category=None)
            yield from by_rules(files, own if name == MAIN else uncapped, scratch)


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
