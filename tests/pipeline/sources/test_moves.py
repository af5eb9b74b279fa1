"""A file that has moved is the same file, and `forget` takes one out."""

import shutil

import pytest

from pipeline.ingestion.forgotten import FORGOTTEN
from pipeline.maintenance.forget import forget
from tests.pipeline.sources.logs import (
    as_released,
    by_file,
    day,
    events,
    ingest,
    text,
    versions,
)
from tests.projects import HEADER, nightrec, printed, rows

pytestmark = pytest.mark.long


def test_a_copied_project_reads_no_file_again(log):
    before = versions(log)
    assert ingest(log) == 0
    assert versions(log)["events"] == before["events"]


def test_the_events_of_a_moved_folder_pass_to_their_new_files_and_take_corrections(log):
    as_released(log)
    log.config.resolve("events").rename(log.config.resolve("exports"))
    rated_anew = {"exports/2.csv": HEADER + text(2).replace(",5\n", ",4\n")}
    assert ingest(log, rated_anew, events={"path": "exports"}) == 0
    assert ingest(log, day(1, 27, folder="exports"), events={"path": "exports"}) == 0
    names = [f"exports/{n}.csv" for n in range(1, 6)]
    assert by_file(log) == dict(zip(names, [27, 30, 30, 30, 30], strict=True))
    assert rows(log, "source_files", "source_file") == [(name,) for name in names]
    assert rows(log, "rejects", "source_file") == [(name,) for name in names[3:]]


def test_a_file_that_has_gone_keeps_just_the_events_that_no_other_has(log, capsys):
    folder = log.config.resolve("events")
    (folder / "1.csv").rename(folder / "first.csv")
    (folder / "2.csv").unlink()
    (folder / "3.csv").unlink()
    window = text(3).split("\n", 5)[5] + text(6, 5)
    files = {"events/second.csv": HEADER + text(2, 25), "events/window.csv": HEADER + window}
    assert ingest(log, files) == 0
    held = {name.removeprefix("events/"): count for name, count in by_file(log).items()}
    whole = dict.fromkeys(("first.csv", "window.csv", "4.csv", "5.csv"), 30)
    assert held == whole | {"second.csv": 25, "2.csv": 5, "3.csv": 5}
    assert "5 events that the source no longer has stay, as events/2.csv" in capsys.readouterr().err


def test_a_file_that_was_loaded_under_both_names_takes_a_correction(log):
    assert ingest(log, {"events/again.csv": HEADER + text(1)}) == 0
    log.config.resolve("events/1.csv").unlink()
    assert ingest(log, {"events/again.csv": HEADER + text(1, 10)}) == 0
    assert (by_file(log)["events/1.csv"], by_file(log)["events/again.csv"]) == (0, 10)


def test_a_forgotten_file_stays_out_until_it_changes_and_its_copies_take_over(log, capsys):
    assert nightrec(log, "forget", "events/3.csv", "events/9.csv") == 2
    assert "events/9.csv: no file of that name has been ingested" in capsys.readouterr().err
    assert by_file(log).total() == 150

    said = printed(log, capsys, "forget", log.config.resolve("events/3.csv"))
    assert "events/3.csv is forgotten. It is still in the source" in said
    left = {"events/1.csv": 30, "events/2.csv": 30, "events/4.csv": 31, "events/5.csv": 31}
    assert (by_file(log), len(rows(log, "clicks", "user_id"))) == (left, 122)
    before = versions(log)
    assert printed(log, capsys, "forget", "events/3.csv") == said
    assert versions(log) == before

    shutil.copy(log.config.resolve("events/3.csv"), log.config.resolve("events/renamed.csv"))
    assert ingest(log) == 0
    assert by_file(log) == left
    assert ingest(log, day(3, 10)) == 0
    assert by_file(log) == left | {"events/3.csv": 8}


def test_ingest_finishes_a_forget_that_was_killed(log, original):
    home = log.config.home_path
    list(forget(log, ["events/1.csv", "events/3.csv"]))
    undisturbed = events(log)
    for name in ("events", "source_files"):  # the two commits that come last
        shutil.rmtree(home / "tables" / name)
        shutil.copytree(original.config.home_path / "tables" / name, home / "tables" / name)
    assert (home / FORGOTTEN).exists()
    assert ingest(log) == 0
    assert events(log) == undisturbed
    assert len(rows(log, "source_files", "source_file")) == 3
