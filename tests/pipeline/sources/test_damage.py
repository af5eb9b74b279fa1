"""A damaged table is named, and what the message advises mends it."""

import shutil
from datetime import date

import pytest

from pipeline.scheduling.arrival import awaited_sources
from pipeline.tables.declarations import TABLES
from tests.pipeline.sources.logs import by_file, day, ingest
from tests.projects import nightrec, table

pytestmark = pytest.mark.long


LOADED = "events", "copies", "rejects", "source_files"


def cut_file(project, name):
    path = project.tables.files(TABLES[name]).paths[-1]
    path.write_bytes(path.read_bytes()[:100])
    return path


def last_commit(project, name):
    return max(project.tables.path(TABLES[name]).glob("_delta_log/*.json"))


def empty_log(project, name):
    (path := last_commit(project, name)).write_bytes(b"")
    return path


def content(project, *names):
    frames = (
        table(project, name).drop(columns=["load", "stamp"], errors="ignore") for name in names
    )
    return [sorted(map(str, frame.values.tolist())) for frame in frames]


@pytest.mark.parametrize("damage", [empty_log, cut_file])
def test_ingest_names_the_damage_and_force_mends_it(log, original, capsys, damage):
    for name in ("source_files", "events", "copies", "rejects"):
        path = damage(log, name)
        assert ingest(log) == 1
        said = capsys.readouterr().err
        assert f"{path} is damaged" in said
        assert "ingest --force" in said
    assert ingest(log, {}, "--force") == 0
    assert content(log, *LOADED) == content(original, *LOADED)


def test_views_and_snapshots_rebuild_by_themselves(log):
    files = {"items.csv": "id\ni1\n", "users.csv": "id\nu1-1\n"}
    sections = {
        f"{role}s": {"path": f"{role}s.csv", "columns": {role: "id"}} for role in ("item", "user")
    }
    assert ingest(log, files, **sections) == 0
    names = "days", "clicks", "items", "users"
    before = content(log, *names)
    for damages in ([cut_file, empty_log], [empty_log, cut_file]):
        for name, damage in zip(names, damages * 2, strict=True):
            damage(log, name)
        assert not awaited_sources(log, date(2024, 3, 5))  # so the DAG goes on to ingest
        assert nightrec(log, "run", "--mode", "data") == 0
        assert content(log, *names) == before


def test_a_log_that_lacks_its_last_commit_is_noticed(log, original):
    last_commit(log, "events").unlink()
    assert ingest(log) == 0
    assert content(log, "events") == content(original, "events")


def test_the_rows_of_a_file_that_has_gone_are_kept_or_their_loss_is_refused(log, capsys):
    for name in ("events/1.csv", "events/5.csv"):
        log.config.resolve(name).unlink()
    shutil.rmtree(log.tables.path(TABLES["source_files"]))
    assert ingest(log, day(2, 29)) == 0
    assert by_file(log).total() == 149

    files = log.tables.files(TABLES["events"])
    files.only(load=3).paths[0].unlink()
    assert ingest(log, {}, "--force") == 3
    assert (
        "30 events of files that are no longer in the source: events/5.csv"
        in capsys.readouterr().err
    )
    assert ingest(log, {}, "--force", "--allow-shrink") == 0
    assert (by_file(log).total(), by_file(log)["events/1.csv"]) == (119, 30)
