"""Files as people save them give the same rows."""

import io
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from pipeline.step1_ingest.parsing import parse_time
from tests.pipeline.projects import HEADER, make_project, nightrec, rows, table

CLEAN = HEADER + "zoë,007,2024-03-09 10:00:00,4.5\nNA,7,2024-03-09 11:00:00,2\n"
EXPECTED = [("NA", "7", 1709982000, 2.0), ("zoë", "007", 1709978400, 4.5)]


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def read(project):
    assert nightrec(project, "ingest") == 0
    found = {}
    for name in ("events", "copies"):
        for row in table(project, name).itertuples():
            event = row.user_id, row.item_id, int(row.event_time.timestamp()), row.rating
            found.setdefault(row.source_file.removeprefix("events/"), []).append(event)
    assert rows(project, "rejects", "source_file", "reason", "raw") == []
    return {name: sorted(each) for name, each in found.items()}


def test_named_columns_in_any_ordinary_file(tmp_path):
    times = [datetime.fromtimestamp(seconds, UTC) for seconds in (1709978400, 1709982000)]
    files = {
        "clean [1]+ é 100%.csv": CLEAN,
        "2024-03-09T02:00.csv": CLEAN,
        "2024-03-09T03:00.csv": CLEAN.replace("rating\n", 'rating,"a\nb"\n')
        .replace("5\n", "5,\n")
        .replace("2\n", "2,\n"),
        "spaced.csv": CLEAN.replace(",", ", "),
        "bom.csv": CLEAN.encode("utf-8-sig"),
        "utf16.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "latin.csv": CLEAN.encode("latin-1"),
        "german.csv": CLEAN.replace(",", ";").replace("4.5", "4,5"),
        "blank-rows.csv": "\n" + CLEAN + ",,,\n\n",
        "header-case.csv": CLEAN.replace(HEADER, "User, ITEM ,Time,Rating\n"),
        "reordered.csv": 'note,rating,time,item,user\n"a,\n""b""",4.5,1709978400,007,zoë\n'
        ",2,2024-03-09T12:00:00+01:00,7,NA\n",
        "day=9/typed.parquet": parquet(
            user=["zoë", "NA"], item=["007", "7"], time=times, rating=[4.5, 2]
        ),
        "pandas.parquet": parquet(
            user=["zoë", "NA"],
            item=["007", "7"],
            time=pa.array(times).cast(pa.timestamp("ns")),
            rating=[4.5, 2],
        ),
        "nanos.parquet": parquet(
            user=["zoë", "NA"],
            item=["007", "7"],
            time=pa.array(times).cast(pa.timestamp("ns", "UTC")),
            rating=[4.5, 2],
        ),
    }
    project = make_project(tmp_path, {f"events/{name}": each for name, each in files.items()})
    assert read(project) == dict.fromkeys(files, EXPECTED)


def test_positions_with_or_without_a_header(tmp_path):
    body = CLEAN.removeprefix(HEADER)
    files = {
        "header.csv": CLEAN,
        "u.data": body.replace(",", "\t"),
        "ratings.dat": body.replace(",", "::"),
        "bom.psv": body.replace(",", "|").encode("utf-8-sig"),
    }
    columns = {"user": 0, "item": 1, "time": 2, "rating": 3}
    files = {f"events/{name}": each for name, each in files.items()}
    assert (
        list(read(make_project(tmp_path, files, events={"columns": columns})).values())
        == [EXPECTED] * 4
    )


def test_times(tmp_path):
    spark = make_project(tmp_path, timezone="Europe/Berlin").spark
    expected = {
        "1709978400": 1709978400,
        "1709978400.25": 1709978400,
        "1709978400000": 1709978400,
        "1709978400000000000": 1709978400,
        "2024-03-09 11:00": 1709978400,
        "2024-03-09T10:00:00Z": 1709978400,
        "20240309110000": 1709978400,
        "20240309": 1709938800,
        " 2024-03-09 ": 1709938800,
        "2024-02-30": None,
        "09/03/2024": None,
        "12:30": None,
        "now": None,
        "9" * 30: None,
    }
    frame = spark.createDataFrame([(text,) for text in expected], "text string")
    parsed = frame.select("text", F.unix_seconds(parse_time(F.col("text"), "auto")))
    assert dict(parsed.collect()) == expected


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (None, {}, "events: no such file"),
        (
            CLEAN.replace("user", "userId"),
            {},
            'events/a.csv: no column "user" (found: userId, item',
        ),
        (
            CLEAN.replace("rating", "User "),
            {"columns": {"user": "USER", "item": 1, "time": 2}},
            "two columns",
        ),
        (CLEAN, {"columns": {"user": 0, "item": 1, "time": 9}}, "no column 9"),
        (CLEAN.encode("latin-1"), {"encoding": "utf-8"}, "events/a.csv: not utf-8 text"),
        (b"PK\x03\x04", {}, "xlsx"),
        (b"PAR1 cut short", {}, "not a whole Parquet file"),
        (CLEAN.replace("2024-03-09", "9/3/2024"), {}, "events.date_order"),
        (CLEAN, {"time_format": "YYYY-MM-DD bb"}, "events.time_format"),
        (CLEAN, {"where": "Quantity > 0"}, 'events.where "Quantity > 0"'),
        (CLEAN, {"where": "rating >"}, 'events.where "rating >"'),
        (CLEAN + 'ann,"a,2024-03-09,1\nbob,b,2024-03-09,1\n', {}, "line 4: a quote"),
        (HEADER + "ann,a,45370.41,5\n", {}, "day numbers"),
        (HEADER, {}, "No event before today"),
    ],
)
def test_a_refusal_names_its_cause_and_exits_2(tmp_path, capsys, content, settings, message):
    project = make_project(tmp_path, {"events/a.csv": content} if content else {}, events=settings)
    assert nightrec(project, "run") == 2
    assert message in capsys.readouterr().err
