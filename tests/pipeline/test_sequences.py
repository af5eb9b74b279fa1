from datetime import UTC, date, datetime

from pipeline.step3_clicks import to_clicks
from pipeline.step4_sequences import to_sequences

SCHEMA = "user_id string, item_id string, event_time timestamp, rating double, event_order string, load int"
END = datetime(2024, 3, 10, tzinfo=UTC)


def at(day):
    return datetime(2024, 3, day, tzinfo=UTC)


def sequences(spark, events):
    frame = spark.createDataFrame([(*event, 1) for event in events], SCHEMA)
    built = to_sequences(to_clicks(frame, 3.5), date(2024, 3, 9), END)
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
