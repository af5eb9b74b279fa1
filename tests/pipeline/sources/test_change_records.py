"""Of a row's versions the last counts, whichever file brings it and whenever."""

import pytest

from tests.projects import make_project, nightrec, rows

pytestmark = pytest.mark.slow

SOURCE = {
    "columns": {"user": "user", "item": "item", "time": "time", "id": "id", "version": "lsn"},
    "where": "op <> 'd'",
}


def test_a_later_record_replaces_or_withdraws_an_earlier_one_in_any_order(tmp_path):
    def items_after(name, *records):
        text = "lsn,op,id,user,item,time\n" + "".join(f"{each}\n" for each in records)
        project = make_project(tmp_path, {f"events/{name}": text}, events=SOURCE)
        assert nightrec(project, "ingest") == 0
        return [item for (item,) in rows(project, "events", "item_id")]

    inserts = (f"{n},c,{n},ann,{item},2024-03-01" for n, item in enumerate("abc", 1))
    assert items_after("1", *inserts) == ["a", "b", "c"]
    assert items_after("2", "10,u,1,ann,x,2024-03-01", "11,d,2,,,", "12,d,4,,,") == ["c", "x"]
    assert items_after("late", "4,c,4,ann,d,2024-03-01", "9,u,1,ann,y,2024-03-01") == ["c", "x"]
    # The night's changes are saved over the last night's.
    assert items_after("2", "13,u,3,ann,z,2024-03-01") == ["x", "z"]
    project = make_project(tmp_path, events=SOURCE)
    assert nightrec(project, "forget", "events/2") == 0
    assert rows(project, "events", "item_id") == [("b",), ("c",), ("d",), ("y",)]
