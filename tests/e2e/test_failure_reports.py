"""A failed run does not replace the report of lists that went live, or lose their tables."""

from datetime import date

import pytest

from pipeline.errors import NightrecError
from pipeline.runs import failures
from pipeline.steps.validate import Validate
from tests.projects import NIGHTS, nightrec, record, status

pytestmark = pytest.mark.slow


@pytest.fixture
def project(shop_with, monkeypatch):
    def fail(*_):
        raise NightrecError("It broke.")

    monkeypatch.setattr(Validate, "run", fail)
    monkeypatch.setattr(Validate, "version", 99)  # so that it is not skipped
    monkeypatch.setattr("pipeline.steps.ingest.Ingest.run", lambda *_: None)
    return shop_with()


def report(project, day):
    return (project.config.home_path / f"reports/{day}.html").read_text()


@pytest.mark.parametrize("day", NIGHTS[1:])
def test_a_failed_backfill_leaves_the_report(project, day, capsys):
    before = report(project, day)
    assert nightrec(project, "backfill", "--from", day, "--to", day) == 1
    assert nightrec(project, "alert", "--date", day, "--step", "validate", "--backfill") == 0
    assert report(project, day) == before
    assert [each["step"] for each in status(project, capsys)["failures"]] == ["validate"]


def test_a_failed_rerun_adds_one_notice(project):
    verdict_and_all_after = report(project, NIGHTS[-1]).partition('<section id="verdict"')[2]
    for _ in range(2):
        assert nightrec(project, "run", "--date", NIGHTS[-1]) == 1
    page = report(project, NIGHTS[-1])
    assert page.endswith(verdict_and_all_after)
    assert page.count("The last run of this night failed in validate.") == 1


def test_after_a_failed_export_a_pipeline_still_finds_the_similar_users(shop_with):
    project, night = shop_with(serving=[{"url": "${STORE}"}]), date.fromisoformat(NIGHTS[-1])
    project.storage.delete(f"nights/{night}/neighbours.json")
    failures.save(project, failures.describe(night, "export", "The store is down."))
    assert nightrec(project, "recover", "--given", night, "--status", "{}") == 0
    assert "similar_users" in record(project, night, "neighbours")["tables"]
