from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from pipeline.histories.returns import with_returns_settled
from pipeline.histories.sequences import to_sequences
from pipeline.night import run_night
from pipeline.scoring.training_data import load_split
from pipeline.tables import batches
from pipeline.tables.declarations import CLICKS, SEQUENCES
from tests.models.examples import spelled
from tests.projects import COLUMNS, HEADER, make_project, nightrec, rows, table

pytestmark = pytest.mark.slow


def at(day):
    return datetime(2024, 3, day, tzinfo=UTC)


def sequences(events):
    named = [dict(zip(CLICKS.columns, event, strict=False)) for event in events]
    clicks = with_returns_settled(pa.Table.from_pylist(named, CLICKS.schema))
    built = to_sequences(clicks, date(2024, 3, 9))
    return {row["user_id"]: (row["item_ids"], row["clicked"]) for row in built.to_pylist()}


def test_events_go_by_time_and_then_by_the_order_column():
    events = [
        ("ann", "tenth", at(9), True, "10"),
        ("bob", "only", at(9), True, None),
        ("ann", "ninth", at(9), False, "9"),
        ("ann", "first", at(1), True, "99"),
    ]
    assert sequences(events) == {
        "ann": (["first", "ninth", "tenth"], [True, False, True]),
        "bob": (["only"], [True]),
    }
    assert sequences([]) == {}


def test_order_values_are_numbers_where_they_can_be_however_long():
    orders = ["a", "b", "-1", ".5", " 2 ", "+3", "1e1", *(str(10**18 + n) for n in (-1, 0, 1))]
    assert (
        sequences([("ann", each, at(1), True, each) for each in orders[::-1]])["ann"][0] == orders
    )


def test_an_instants_events_follow_neither_item_nor_file_order():
    events = [(user, item, at(1), True, None) for user in ("ann", "bob") for item in "abcdefgh"]
    found = sequences(events)
    assert found == sequences(events[::-1])
    assert list("abcdefgh") != found["ann"][0] != found["bob"][0]


@pytest.mark.long
def test_many_small_batches_give_the_sequences_that_spark_sql_does(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "TASK_ROWS", 100)
    rng, files = np.random.default_rng(0), {}
    for part in range(6):
        lines = (
            f"ü{user},{item % 7},2024-03-0{day % 4 + 6},{rating % 5 + 1},{['', 9, 10][order % 3]}\n"
            for user, item, day, rating, order in rng.integers(0, 20, (100, 5))
        )
        files[f"events/{part}"] = "user,item,time,rating,n\n" + "".join(lines)
        if part % 2:
            project = make_project(tmp_path, files, events={"columns": COLUMNS | {"order": "n"}})
            files = {}
            assert nightrec(project, "run", "--mode", "data", "--date", "2024-03-08") == 0
    clicks = project.tables.files(CLICKS).frame(project.spark).where("event_time < '2024-03-09'")
    event = "event_time, int(event_order), xxhash64(user_id, item_id, event_time), item_id, clicked"
    grouped = clicks.groupBy("user_id").agg(F.expr(f"sort_array(collect_list(struct({event}))) e"))
    wanted = {
        user: lists
        for user, *lists in grouped.select("user_id", "e.item_id", "e.clicked").collect()
    }
    built = project.tables.files(SEQUENCES)
    assert len(built.paths) > 1
    assert sorted(
        (row["user_id"], [row["item_ids"], row["clicked"]]) for row in built.rows()
    ) == sorted(wanted.items())


def test_a_night_keeps_the_events_that_its_gate_passed_and_takes_none_from_another(tmp_path):
    project = make_project(tmp_path, {"events/1": HEADER + "ann,a,2024-03-08,5\n"})
    assert [nightrec(project, step) for step in ("ingest", "validate")] == [0, 0]
    make_project(tmp_path, {"events/2": HEADER + "ann,b,2024-03-09,1\nbob,late,2024-03-08,5\n"})
    assert [nightrec(project, step) for step in ("ingest", "validate", "clicks")] == [0, 0, 0]
    for step in ("clicks", "sequences"):
        assert nightrec(project, step, "--date", "2024-03-08") == 0
    assert rows(project, "sequences", "user_id") == [("ann",)]
    assert rows(project, "clicks", "item_id", "clicked") == [
        ("a", True),
        ("b", False),
        ("late", True),
    ]


def test_training_reads_only_a_bots_latest_events(tmp_path):
    log = "".join(f"bot,i{n},{1709978400 + n},5\n" for n in range(50)) + "ann,a,1709978400,5\n"
    project = make_project(tmp_path, {"events/1": HEADER + log}, training={"max_user_events": 2})
    data = load_split(run_night(project, mode="data")).test.data
    assert sorted(spelled(data, data.histories)) == ["a", "i48 i49"]
    assert sorted(map(len, table(project, "sequences").item_ids)) == [1, 50]


def test_baskets_weights_and_texts_reach_training(tmp_path):
    log = "user,item,time,type,order\n" + "".join(
        f"ann,{item},2024-03-08 10:0{minute},{kind},{basket}\n"
        for minute, (item, kind, basket) in enumerate(
            [("a", "view", ""), ("b", "BUY", "7"), ("c", "buy", "7"), ("d", "hide", "8")]
        )
    )
    columns = {"user": "user", "item": "item", "time": "time", "type": "type", "basket": "order"}
    types = {"view": "click", "buy": "click", "hide": "non_click"}
    project = make_project(
        tmp_path,
        {"events/1": log, "items.csv": "id,about\na,oak table\nb,Oak table\nc,\n"},
        events={"columns": columns},
        clicks={"types": types, "weights": {"Buy": 4}},
        items={"path": "items.csv", "columns": {"item": "id", "description": "about"}},
    )
    data = load_split(run_night(project, mode="data")).test.data
    non_click, log_weight, opens_basket = data.histories.marks.T.tolist()
    assert (non_click, opens_basket) == ([0, 0, 0, 1], [1, 1, 0, 1])
    assert np.exp(log_weight) == pytest.approx([1, 4, 4, 1], 0.01)
    text = data.items.features.text[data.histories.items].astype(float)
    assert text @ text[0] == pytest.approx([1, 1, 0, 0], abs=0.01)
