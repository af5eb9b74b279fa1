"""The tables follow the source files."""

from collections import Counter
from datetime import UTC, date, datetime

import numpy as np
import pyarrow.compute as pc
import pytest

from pipeline.errors import InputError
from pipeline.ingestion.parsed import SCRATCH_OPTIONS
from pipeline.steps.ingest import Ingest
from pipeline.tables import batches
from pipeline.tables.declarations import EVENTS, ROW_STATUSES, TABLES
from pipeline.tables.delta import Tables
from tests.projects import COLUMNS, HEADER, make_project, nightrec, rows, table

pytestmark = pytest.mark.slow


def ingest(folder, files=None, **config):
    project = make_project(folder, files, **config)
    Ingest().run(project)
    return project


def events(*items):
    return HEADER + "".join(f"ann,{item},2024-03-09,5\n" for item in items)


def held(project):
    return rows(project, "events", "item_id", "source_file")


def test_every_row_has_one_status(tmp_path):
    text = (
        "user,item,time,rating,price\n"
        "ann,a,2024-03-09,5,0.5\n"
        "ann,a,2024-03-09,5,0.5\n"
        ",,2024-03-09,5,0\n"
        ",,2024-03-09,5,1\n"
        "ann,,2024-03-09,5,1\n"
        "ann,a,soon,5,1\n"
        "ann,a,9999-01-01,5,1\n"
        "ann,a,2024-03-09,NaN,1\n"
        "ann,a,2024-03-09,6,1\n"
        "ann,a,2024-03-09,5,1,1\n"
    )
    files = {"events/1.csv": text, "events/2.csv": "\n".join(text.split("\n")[:2])}
    project = ingest(tmp_path, files, events={"where": "price > 0"}, clicks={"scale": [1, 5]})
    assert rows(project, "source_files", "source_file", "read", *ROW_STATUSES) == [
        ("events/1.csv", 10, 1, 1, 6, 0, 2),
        ("events/2.csv", 1, 0, 0, 0, 1, 0),
    ]
    assert rows(project, "rejects", "reason", "raw") == [
        ("impossible time", "ann,a,9999-01-01,5,1"),
        ("malformed row", "ann,a,2024-03-09,5,1,1"),
        ("missing item id", "ann,,2024-03-09,5,1"),
        ("rating outside the scale", "ann,a,2024-03-09,6,1"),
        ("unreadable rating", "ann,a,2024-03-09,NaN,1"),
        ("unreadable time", "ann,a,soon,5,1"),
    ]


def test_new_changed_and_gone_files(tmp_path):
    project = ingest(tmp_path, {"events/1": events("a", "b")})
    version = project.tables.version(EVENTS)
    assert ingest(tmp_path).tables.version(EVENTS) == version

    ingest(tmp_path, {"events/2": events("b", "c")})
    assert held(project) == [("a", "events/1"), ("b", "events/1"), ("c", "events/2")]

    (tmp_path / "events/2").unlink()
    ingest(tmp_path, {"events/1": events("d")})
    assert held(project) == [("b", "events/2"), ("c", "events/2"), ("d", "events/1")]

    with pytest.raises(InputError, match="none of its 1 rows"):
        ingest(tmp_path, {"events/1": HEADER + "ann,d,never,5\n"})
    assert len(held(project)) == 3

    ingest(tmp_path, {"events/1": HEADER})
    assert held(project) == [("b", "events/2"), ("c", "events/2")]


def test_an_id_column_is_the_identity(tmp_path):
    header = "id,user,item,time,rating\n"
    files = {
        "events/1": header + "1,ann,a,2024-03-09,5\n2,ann,a,2024-03-09,5\n",
        "events/2": header + "2,ann,b,2024-03-10,5\n",
    }
    project = ingest(tmp_path, files, events={"columns": COLUMNS | {"id": "id"}})
    assert held(project) == [("a", "events/1")] * 2


@pytest.mark.parametrize("by_id", [False, True])
def test_overlapping_files_that_come_and_change_give_each_event_once(tmp_path, monkeypatch, by_id):
    monkeypatch.setattr(batches, "TASK_ROWS", 10)
    rng, logs = np.random.default_rng(0), {}
    columns = COLUMNS | {"id": "item"} if by_id else COLUMNS
    for names in ("ab", "c", "a", "bd"):
        logs |= {name: [str(item) for item in rng.integers(0, 12, 20)] for name in names}
        files = {f"events/{name}": events(*logs[name]) for name in names}
        project = ingest(tmp_path, files, events={"columns": columns})
        most = Counter()
        for items in logs.values():
            most |= Counter(set(items) if by_id else items)
        wanted = sorted((item, n + 1) for item, count in most.items() for n in range(count))
        assert rows(project, "events", "item_id", "occurrence") == wanted
        assert all(item in logs[file[-1]] for item, file in held(project))


@pytest.mark.parametrize("by_id", [False, True])
def test_a_small_load_on_a_large_log_adds_one_file(tmp_path, monkeypatch, by_id):
    def log(numbers):
        return HEADER + "".join(f"ann,i{n},{1_700_000_000 + n},5\n" for n in numbers)

    monkeypatch.setattr(batches, "TASK_ROWS", 1000)
    monkeypatch.setitem(SCRATCH_OPTIONS, "parquet.block.row.count.limit", "1000")
    settings = {"columns": COLUMNS | {"id": "item"} if by_id else COLUMNS}
    ingest(
        tmp_path, {"events/1": log(2 * np.random.default_rng(0).permutation(4000))}, events=settings
    )
    project = ingest(tmp_path, {"events/2": log(range(0, 8000, 25))}, events=settings)
    stored = project.tables.files(EVENTS)
    assert {load: len(paths) for load, paths in stored.by_partition().items()} == {"1": 4, "2": 1}
    assert rows(project, "source_files", "kept", "duplicates") == [(160, 160), (4000, 0)]
    if not by_id:
        first_second = pc.field("event_time") == datetime.fromtimestamp(1_700_000_000, UTC)
        assert len(list(batches.row_groups(stored.dataset(), first_second))) == 1


def test_days_are_those_of_the_time_zone_across_a_clock_change(tmp_path):
    times = ["03-30T22:59:59Z", "03-30T23:00:00Z", "03-31T21:59:59Z", "03-31T22:00:00Z"]
    log = HEADER + "".join(
        f"ann,a,2024-{time},{stars}\n" for time, stars in zip(times, "5155", strict=True)
    )
    project = ingest(tmp_path, {"events/1": log}, timezone="Europe/Berlin")
    assert rows(project, "days", "date", "events", "clicks") == [
        (date(2024, 3, 30), 1, 1),
        (date(2024, 3, 31), 2, 1),
        (date(2024, 4, 1), 1, 1),
    ]


def test_a_load_that_dies_after_its_events_is_redone_without_doubling(tmp_path, monkeypatch):
    commit = Tables.commit

    def die_after_events(self, staged, *arguments):
        commit(self, staged, *arguments)
        if staged.table is EVENTS:
            raise KeyboardInterrupt

    def killed_and_redone(files):
        with monkeypatch.context() as patch:
            patch.setattr(Tables, "commit", die_after_events)
            with pytest.raises(KeyboardInterrupt):
                ingest(tmp_path, files)
        project = ingest(tmp_path)
        return held(project), rows(project, "source_files", "kept", "duplicates")

    assert killed_and_redone({"events/1": events("a")}) == ([("a", "events/1")], [(1, 0)])
    (tmp_path / "events/1").rename(tmp_path / "events/moved")
    assert killed_and_redone({}) == ([("a", "events/moved")], [(1, 0)])


def test_item_user_and_edge_files(tmp_path):
    files = {
        "events/1": HEADER,
        "u.item": '1|Misérables, Les|0|Drama\n2|"Cats" (1998)|yes|\n'.encode("latin-1"),
        "users.dat": "01::F\n1::M\n",
        "edges.csv": "from,to\n1,2\n1,2\n",
    }
    project = ingest(
        tmp_path,
        files,
        items={
            "path": "u.item",
            "encoding": "latin-1",
            "columns": {"item": 0, "title": 1, "available": 2},
            "features": [3],
        },
        users={"path": "users.dat", "columns": {"user": 0}, "features": [1]},
        item_edges={"path": "edges.csv", "columns": {"id": "from", "neighbour": "to"}},
    )
    assert rows(project, "items", "item_id", "title", "available") == [
        ("1", "Misérables, Les", False),
        ("2", '"Cats" (1998)', True),
    ]
    users = table(project, "users").set_index("user_id").features.map(list).to_dict()
    assert users == {"01": ["F"], "1": ["M"]}
    assert rows(project, "item_edges", "id", "neighbour_id") == [("1", "2")]
    assert table(ingest(tmp_path), "items").empty


def test_a_late_event_takes_its_place_a_copy_counts_once_and_an_emptied_day_is_empty(tmp_path):
    files = {
        "events/03.csv": HEADER + "ann,first,2024-03-03,5\n",
        "events/05.csv": HEADER + "ann,wrong,2024-03-05,5\n",
        "events/09.csv": HEADER + "ann,ninth,2024-03-09,5\n",
    }
    ingest(tmp_path, files)
    tenth = HEADER + "ann,tenth,2024-03-10,5\nann,late,2024-03-04,5\nann,ninth,2024-03-09,5\n"
    project = ingest(tmp_path, {"events/10.csv": tenth, "events/05.csv": HEADER})
    assert nightrec(project, "run", "--mode", "data") == 0
    assert list(table(project, "sequences").item_ids[0]) == ["first", "late", "ninth", "tenth"]
    assert [day.day for (day,) in rows(project, "days", "date")] == [3, 4, 9, 10]


def test_types_and_a_second_rating_that_leaves_the_first_as_it_was(tmp_path):
    text = (
        "user,item,time,rating,kind\n"
        "ann,a,2024-03-01,,View\nann,b,2024-03-02,, purchase\nann,c,2024-03-03,,scroll\n"
        "ann,d,2024-03-04,5,review\nann,d,2024-03-05,1,review\nann,e,2024-03-05,,teleport\n"
    )
    types = {"view": "non_click", "Purchase": "click", "review": "click", "scroll": "ignored"}
    project = ingest(
        tmp_path,
        {"events/1.csv": text},
        events={"columns": COLUMNS | {"type": "kind"}},
        clicks={"types": types},
        gates={"actions": {"rejects": "warn"}},
    )
    assert (
        nightrec(
            project, "backfill", "--from", "2024-03-04", "--to", "2024-03-05", "--mode", "data"
        )
        == 0
    )
    assert rows(project, "source_files", *ROW_STATUSES) == [(1, 0, 1, 0, 4)]
    nights = table(project, "sequences").sort_values("date")
    assert list(map(list, nights.clicked)) == [[False, True, True], [False, True, True, False]]


def test_a_refused_file_leaves_every_table_as_it_was(tmp_path):
    items = {"path": "items.csv", "columns": {"item": "id"}}
    project = ingest(tmp_path, {"events/1": events("a"), "items.csv": "id\na\n"}, items=items)
    before = [project.tables.version(each) for each in TABLES.values()]
    for files in (
        {"events/2": "who,what\n", "items.csv": "id\nb\n"},
        {"events/2": events("b"), "items.csv": "id\n"},
    ):
        with pytest.raises(InputError, match=r"events/2: no column|items\.csv: it has no rows"):
            ingest(tmp_path, files, items=items)
    assert [project.tables.version(each) for each in TABLES.values()] == before


@pytest.mark.slow
@pytest.mark.parametrize(("days", "kept"), [(2, 3), ("all", 2), (None, 2)])
def test_an_id_is_looked_for_within_the_look_back(tmp_path, days, kept):
    events = {
        "columns": {"user": "u", "item": "i", "time": "t", "id": "id"},
        "look_back_days": days,
    }
    for name, text in (
        ("1", "1,u,a,2024-03-01\n2,u,b,2024-03-08\n"),
        ("2", "1,u,a,2024-03-09\n2,u,b,2024-03-09\n"),
    ):
        project = make_project(tmp_path, {f"events/{name}": f"id,u,i,t\n{text}"}, events=events)
        assert nightrec(project, "ingest") == 0
    assert len(rows(project, "events", "event_id")) == kept
