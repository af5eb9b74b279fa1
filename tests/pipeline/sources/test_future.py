from datetime import date

import pytest

from pipeline.scheduling.arrival import awaited_sources
from tests.pipeline.sources.logs import day, ingest
from tests.projects import HEADER, nightrec, record

pytestmark = pytest.mark.slow


def test_events_from_the_future_are_reported_and_decide_nothing(log, capsys):
    ahead = "ann,a,2099-01-01,5\n"
    bad_day = day(1, more=ahead + "ann,a,soon,5\n" * 4)  # must not count as a file of later days
    assert ingest(log, bad_day | {"events/ahead.csv": HEADER + "bob,a,2098-01-01,5\n"}) == 0
    assert "2 events are from the future, in events/1.csv" in capsys.readouterr().err
    assert log.latest_day() == date(2024, 3, 5)
    assert [not awaited_sources(log, date(2024, 3, number)) for number in (5, 6)] == [True, False]

    assert nightrec(log, "validate") == 0
    checks = {each["check"]: each for each in record(log, "2024-03-05", "gate-events")["checks"]}
    future = checks["events from the future"]
    assert (future["status"], future["seen"]) == ("warned", 2)
    assert checks["reject share, files of the day"]["seen"] == round(1 / 32, 4)
