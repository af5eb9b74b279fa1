from datetime import date

import pyarrow as pa
import pytest

from models.ranking.rules import MAIN, ItemRules
from pipeline.config.gates import Gates
from pipeline.errors import GateError
from pipeline.releases.restoring import require_coverage, share_covered
from pipeline.tables.declarations import DEFAULT_LIST, SERVED
from pipeline.tables.files import Files, write_files

ONLY_AT_HOME = ItemRules(sold_in={"tea": frozenset({"home"})})


def files(table, root, *rows):
    shared = {"date": date(2024, 3, 9), "rank": 1, "serving": "s", "list": MAIN, "arm": "treatment"}
    rows = pa.Table.from_pylist([shared | {"model": "blend"} | row for row in rows], table.schema)
    return Files(table, root / table.name, write_files(table, rows, root / table.name))


@pytest.mark.parametrize(
    ("rules", "share"),
    [
        (ItemRules(), 1),
        (ItemRules(excluded=frozenset({"tea"})), 1 / 3),
        (ONLY_AT_HOME, 2 / 3),
        (ItemRules(max_per_category=1), 1),
    ],
)
def test_the_share_of_users_who_keep_a_row(tmp_path, rules, share):
    lists = files(
        SERVED,
        tmp_path,
        {"user_id": "ann", "item_id": "tea", "market": "home"},
        {"user_id": "bob", "item_id": "tea", "market": "abroad"},
        {"user_id": "cem", "item_id": "cup", "market": "abroad"},
    )
    assert share_covered(lists, {"": rules}) == pytest.approx(share)


def test_lists_from_before_there_were_markets_are_not_restored(tmp_path):
    lists = files(SERVED, tmp_path, {"user_id": "ann", "item_id": "tea"})
    default = files(DEFAULT_LIST, tmp_path, {"item_id": "tea"})
    require_coverage(Gates(), {"": ItemRules()}, lists, default)
    with pytest.raises(GateError, match="markets: these lists were made without them"):
        require_coverage(Gates(), {"": ONLY_AT_HOME}, lists, default)
