from datetime import date

import pytest

from pipeline.histories.days import Days
from pipeline.maintenance.compaction import compact_loads
from pipeline.tables import batches
from pipeline.tables.declarations import EVENTS, TABLES
from tests.pipeline.sources.logs import by_file, day, ingest, versions
from tests.pipeline.sources.test_damage import content
from tests.projects import nightrec

pytestmark = pytest.mark.long


NAMES = "events", "copies", "rejects", "clicks", "source_files", "days"


def test_loads_are_merged_without_spark_and_no_night_notices(log, original):
    before = versions(log)
    lines = list(compact_loads(log, dry_run=True))
    assert (lines[0], versions(log)) == ("events: 3 small files, by merging them into 1", before)
    assert list(compact_loads(log, dry_run=False)) == lines
    assert log.started_spark is None
    assert [len(log.tables.files(TABLES[name]).paths) for name in NAMES] == [1] * 6
    assert content(log, *NAMES[:5]) == content(original, *NAMES[:5])
    assert Days.of(log).content(date(2024, 3, 4)) == Days.of(original).content(date(2024, 3, 4))

    compacted = versions(log)
    assert not list(compact_loads(log, dry_run=False))
    assert versions(log) == compacted
    merged = log.tables.files(TABLES["clicks"]).paths
    assert ingest(log, day(6)) == 0
    assert nightrec(log, "run", "--mode", "data") == 0
    assert set(merged) < set(log.tables.files(TABLES["clicks"]).paths)

    assert ingest(log, day(1, 20)) == 0
    assert nightrec(log, "forget", "events/3.csv") == 0
    assert sorted(by_file(log).values()) == [20, 30, 30, 31, 31]


def test_no_more_than_a_batch_is_merged_and_views_that_a_kill_left_behind_follow(log, monkeypatch):
    monkeypatch.setattr(batches, "TASK_ROWS", 100)
    lines = compact_loads(log, dry_run=False)
    next(lines), next(lines)  # it stops after `events`
    assert sorted(log.tables.files(EVENTS).by_partition()) == ["1", "3"]
    list(compact_loads(log, dry_run=False))
    assert sorted(log.tables.files(TABLES["clicks"]).by_partition()) == ["1", "3"]
