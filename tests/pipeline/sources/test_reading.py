"""Files as people save them give the same rows."""

import gzip
import io
import json
import os
import subprocess
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from pipeline.sources.formats import limits
from pipeline.sources.times import parse_time
from tests.projects import (
    COLUMNS,
    HEADER,
    command_line,
    make_project,
    nightrec,
    rows,
    table,
)

pytestmark = pytest.mark.slow


CLEAN = HEADER + "zoë,007,2024-03-09 10:00:00,4.5\nNA,7,2024-03-09 11:00:00,2\n"
LINES = (
    '{"user": "zoë", "item": "007", "time": 1709978400000, "rating": 4.5}\n'
    '{"rating": "2", "item": 7, "time": "2024-03-09T11:00:00Z", "user": "NA", "more": {"a": [1]}}\n'
)
EXPECTED = [("NA", "7", 1709982000, 2.0), ("zoë", "007", 1709978400, 4.5)]


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, sheet_rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in sheet_rows:
            sheet.append(row)
    book.save(buffer)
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


def ordinary_files():
    times = [datetime.fromtimestamp(seconds, UTC) for seconds in (1709978400, 1709982000)]
    naive = [time.replace(tzinfo=None) for time in times]
    return {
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
        "title.csv": 'Shop export "March\nExported:,2024-03-10,,\n\n' + CLEAN,
        "sep.csv": "sep=;\r\n" + CLEAN.replace(",", ";"),
        "caret.txt": CLEAN.replace(",", "^"),
        "mac.csv": CLEAN.replace("\n", "\r").encode("cp1252"),
        "trailing.csv": HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",\n"),
        "joined.csv": CLEAN.replace("NA,", HEADER + "NA,"),
        "packed.csv.gz": gzip.compress(CLEAN.encode("utf-16")),
        "typed.csv": CLEAN.replace("2024-03-09 10:00:00", '"Sat, 9 Mar 2024 10:00 AM"').replace(
            "2024-03-09 11:00:00", "9th March 2024 12:00 +0100"
        ),
        "lines.jsonl": LINES,
        "lines.json.gz": gzip.compress(LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        "array.json": json.dumps({"rows": list(map(json.loads, LINES.splitlines()))}, indent=2),
        "book.xlsx": workbook(
            notes=[["Read me"]],
            log=[
                ["March"],
                [],
                HEADER.strip().split(","),
                ["zoë", "007", naive[0], 4.5],
                ["NA", 7, naive[1], 2],
            ],
        ),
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


@pytest.mark.long
def test_named_columns_in_any_ordinary_file(tmp_path):
    files = ordinary_files()
    saved = {f"events/{name}": each for name, each in files.items()}
    project = make_project(tmp_path, saved, events={"encoding": "cp1252"})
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
        "202403091100": 1709978400,
        "20240309": 1709938800,
        " 2024-03-09 ": 1709938800,
        "45360.4583333": 1709978400,
        "45360,4583333": 1709978400,
        "45360": 1709938800,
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
        (CLEAN.encode("latin-1"), {"encoding": "utf-8"}, "a.csv: not all of it is utf-8 text"),
        (b"PK\x03\x04", {}, "xlsx"),
        (CLEAN.replace("007", "0\0"), {}, "NUL bytes"),
        (b"PAR1 cut short", {}, "not a whole Parquet file"),
        (CLEAN.replace("2024-03-09", "9/3/2024"), {}, "events.date_order"),
        (CLEAN, {"time_format": "YYYY-MM-DD bb"}, "events.time_format"),
        (CLEAN, {"where": "Quantity > 0"}, 'events.where "Quantity > 0"'),
        (CLEAN, {"where": "rating >"}, 'events.where "rating >"'),
        (CLEAN + 'ann,"a,2024-03-09,1\nbob,b,2024-03-09,1\n', {}, "line 4: a quote"),
        (HEADER + "ann,a,202411,5\n", {}, "A day's or week's number is no date"),
        (CLEAN.replace("zoë", "Şeker").encode("cp1254"), {}, "Set events.encoding"),
        (CLEAN.replace(",", ";"), {"separator": ","}, "not separated by ','"),
        (HEADER + "a,a,01/02/2024,5\na,a,01/13/2024,5\n", {"date_order": "day_first"}, "not day_f"),
        (HEADER + "ann,a,1709978400,5\n", {"time_format": "iso"}, "events.time_format"),
        (HEADER, {}, "No event before today"),
        (HEADER + "a,a,13/01/2024,5\na,a,01/13/2024,5\n", {}, 'both "13/01/2024" and "01/13/2024"'),
        (CLEAN.encode() * 2 + b"\xe9,a,2024-03-09,1\n", {}, "not all of it is utf-8"),
        (CLEAN.encode() * 2 + b"\xe9,a,2024-03-09,1\n", {"encoding": "cp1252"}, "mostly UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "not a whole gzip file"),
        (workbook(a=[list(COLUMNS)], b=[list(COLUMNS)]), {}, "Set events.sheet"),
        ("," * 3000 + HEADER, {}, "more than 2,000 columns"),
        ('{"user":' + "[" * 100_000 + "\n", {}, "nests deeper than 32"),
        (
            HEADER + "".join(f"a,a,24/03/{n:02},5\n" for n in range(1, 9)),
            {},
            "may start with its year",
        ),
        (
            HEADER + 'a,"great,2024-03-09,5\na,b,2024-03-09,5\na,12",2024-03-09,5\n',
            {},
            "line 2: a quote",
        ),
        ('[{"user": 1},', {}, "not valid JSON"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_and_exits_2(tmp_path, capsys, content, settings, message):
    project = make_project(tmp_path, {"events/a.csv": content} if content else {}, events=settings)
    assert nightrec(project, "run") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("pack", "message"),
    [(bytes, "a line is longer than 16 MiB"), (gzip.compress, "unpacks to more")],
)
def test_a_file_past_a_limit_is_refused(tmp_path, capsys, monkeypatch, pack, message):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    project = make_project(tmp_path, {"events/a": pack(HEADER.encode() + b"x" * 17 * limits.MIB)})
    assert nightrec(project, "ingest") == 2
    assert message in capsys.readouterr().err


def test_six_ids_stay_six_in_every_format(tmp_path):
    ids = ["007", "7", "0", "NA", "1205640308657491975", "6f1c1e0a-7b1d-4a57-9d0e-3c2f5b8a9e11"]
    spelled = [int(id_) if id_ in ("7", "0", ids[4]) else id_ for id_ in ids]
    files = {
        "a.csv": HEADER + "".join(f"u,{id_},1709978400,5\n" for id_ in ids),
        "a.jsonl": "".join(
            json.dumps({"user": "u", "item": id_, "time": 1709978400, "rating": 5}) + "\n"
            for id_ in spelled
        ),
        "a.xlsx": workbook(log=[list(COLUMNS), *(["u", id_, 1709978400, 5] for id_ in ids)]),
    }
    found = read(make_project(tmp_path, {f"events/{name}": each for name, each in files.items()}))
    assert found == {name: [("u", id_, 1709978400, 5) for id_ in sorted(ids)] for name in files}


def test_nested_fields_hive_folders_and_rows_that_cannot_be_used(tmp_path):
    lines = [
        '{"who": {"id": "ann"}, "what": {"sku": "a"}, "qty": 2}',
        '{"who": {"id": "ann"}, "what": {"sku": "b"}, "qty": -1}',
        '{"who": null, "what": {"sku": "c"}, "qty": 1}',
        '{"who": {"id": "ann"}, "what": {"sku": "1.20564E+18"}, "qty": 1}',
        '{"who": {"id": "cut sh',
    ]
    files = {
        "events/day=2024-03-09/shop=a%20b/part": "\n".join(["# ExportResult", *lines]),
        "events/README.md": "Notes",
    }
    columns = {"user": "who.id", "item": "what.sku", "time": "day"}
    project = make_project(
        tmp_path, files, events={"columns": columns, "where": "qty > 0 AND shop = 'a b'"}
    )
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id", "item_id", "event_time") == [
        ("ann", "a", datetime(2024, 3, 9, tzinfo=UTC))
    ]
    assert rows(project, "source_files", "filtered", "anonymous") == [(1, 1)]
    assert rows(project, "rejects", "reason", "raw") == [
        ("id rounded by a spreadsheet", lines[3]),
        ("malformed row", "# ExportResult"),
        ("malformed row", lines[4]),
    ]


def test_a_time_in_parts_and_lines_that_belong_to_the_order_above(tmp_path):
    text = (
        "no,user,y,m,d,h,item\n1,ann,2024,3,9,7,a\n,,,,,,b\n2,,2024,3,9,8,c\n,,,,,,d\n,,,,,,Total\n"
    )
    columns = {"user": "user", "item": "item", "time": list("ymdh")}
    settings = {"columns": columns, "fill_down": ["no", "user", *"ymdh"]}
    project = make_project(tmp_path, {"events/1": text}, events=settings)
    assert nightrec(project, "ingest") == 0
    at = datetime(2024, 3, 9, 7, tzinfo=UTC)
    found = rows(project, "events", "user_id", "item_id", "event_time")
    assert found == [("ann", "a", at), ("ann", "b", at)]


def test_a_file_that_cannot_tell_day_from_month_follows_those_that_can(tmp_path):
    for name, day in (("1", "25/01/2024"), ("2", "01/02/2024")):
        found = read(make_project(tmp_path, {f"events/{name}": HEADER + f"u,a,{day},5\n"}))
    assert found["2"][0][2] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.long
def test_the_machines_zone_and_locale_change_nothing(tmp_path):
    typed = CLEAN.replace("2024-03-09 10:00:00", "9 APRIL 2024 10:00").replace("4.5", '"4,5"')
    project = make_project(tmp_path, {"events/été.csv": typed})
    machine = {"TZ": "Pacific/Auckland", "LC_ALL": "C", "JAVA_TOOL_OPTIONS": "-Duser.language=tr"}
    subprocess.run(command_line(project, "ingest"), env=os.environ | machine, check=True)
    assert read(project) == {"été.csv": [EXPECTED[0], ("zoë", "007", 1712656800, 4.5)]}


def test_rows_are_split_alike_with_and_without_a_quote_in_the_file(tmp_path):
    body = "ann,a,2024-03-09,5\r\n,,,\n\n ,\t,,\n,a,2024-03-09,5\n"
    body += "ann,a,2024-03-09\nann,a,2024-03-09,5,\n"
    body += (
        HEADER.replace("\n", " \n")
        + "\x1a\n é , b ,2024-03-09, 4\nann,,2024-03-09,5\nann,c,2024-03-09,5\n"
    )
    found = []
    for name, last_user in (("plain", "bob"), ("quoted", '"bob"')):
        project = make_project(
            tmp_path / name, {"events/1": f"{HEADER}{body}{last_user},a,2024-03-09,1"}
        )
        assert nightrec(project, "ingest") == 0
        found.append(
            [
                rows(project, "events", "user_id", "item_id", "rating"),
                rows(project, "rejects", "reason", "raw"),
                rows(project, "source_files", "read", "anonymous", "rejected", "kept"),
            ]
        )
    assert found[0] == found[1]
    assert found[0][-1] == [(8, 1, 3, 4)]
