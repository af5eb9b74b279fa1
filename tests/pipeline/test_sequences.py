from datetime import UTC, date, datetime

from pipeline.config.schema import Clicks
from pipeline.lists.training_data import load_split
from pipeline.night import run_night
from pipeline.step3_clicks import to_clicks
from pipeline.step4_sequences import to_sequences
from tests.models.examples import spelled
from tests.pipeline.projects import HEADER, make_project, nightrec, rows, table

SCHEMA = (
    "user_id string, item_id string, event_time timestamp, rating double, "
    "event_order string, load int"
)
END = datetime(2024, 3, 10, tzinfo=UTC)


def at(day):
    return datetime(2024, 3, day, tzinfo=UTC)


def sequences(spark, events):
    frame = spark.createDataFrame([(*event, 1) for event in events], SCHEMA)
    built = to_sequences(
        to_clicks(frame.selectExpr("*", "string(null) event_type"), Clicks()), date(2024, 3, 9), END
    )
    return {row.user_id: (row.item_ids, row.clicked) for row in built.collect()}


def test_clicks_and_non_clicks_in_order_up_to_the_nights_end(spark):
    events = [
        ("ann", "too late", at(10), 5.0, None),
        ("ann", "tenth", at(9), 3.5, "10"),
        ("ann", "ninth", at(9), 3.4, "9"),
        ("ann", "first", at(1), None, "99"),
        ("bob", "too late", at(11), 5.0, None),
    ]
    assert sequences(spark, events) == {"ann": (["first", "ninth", "tenth"], [True, False, True])}


def test_an_instants_events_follow_neither_item_nor_file_order(spark):
    events = [(user, item, at(1), 5.0, None) for user in ("ann", "bob") for item in "abcdefgh"]
    found = sequences(spark, events)
    assert found == sequences(spark, events[::-1])
    assert list("abcdefgh") != found["ann"][0] != found["bob"][0]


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
