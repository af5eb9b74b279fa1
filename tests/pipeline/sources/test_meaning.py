"""What changes the meaning of stored events makes the next training cold."""

import pytest

from pipeline.sources.meaning import stored_meaning
from tests.pipeline.sources.logs import as_released, day, ingest
from tests.projects import ONE_NETWORK, make_shop, nightrec, record

pytestmark = pytest.mark.slow


NARROWED = {"where": "user != 'u1-1'"}


def test_settings_and_forget_change_the_meaning_and_a_move_does_not(log):
    seen = [stored_meaning(log)]
    log.config.resolve("events").rename(log.config.resolve("exports"))
    for config in ({}, {"timezone": "Asia/Tokyo"}):
        assert ingest(log, events={"path": "exports"}, **config) == 0
        seen.append(stored_meaning(log))
    assert nightrec(log, "forget", "exports/1.csv") == 0
    assert seen[0] == seen[1]
    assert len({None, *seen, stored_meaning(log)}) == 4


@pytest.mark.parametrize(("events", "is_same"), [({}, True), (NARROWED, False)])
def test_a_released_home_keeps_its_meaning_unless_its_settings_change(log, events, is_same):
    as_released(log)
    assert ingest(log, day(5, 40), events=events) == 0
    assert (stored_meaning(log) is None) == is_same


@pytest.mark.long
def test_a_narrowed_filter_trains_cold_once(tmp_path):
    starts, project = [], make_shop(tmp_path, models=ONE_NETWORK)
    assert nightrec(project, "run", "--date", "2025-03-29") == 0
    events = project.config.events.model_dump(exclude_defaults=True)
    events["where"] = f"{events['columns']['user']} not like '%11'"
    project = make_shop(tmp_path, models=ONE_NETWORK, events=events, promotion={"min_users": 10**6})
    for night in ("2025-03-30", "2025-03-31"):
        assert nightrec(project, "run", "--date", night) == 0
        starts.append(record(project, night, "train-ssept")["lineage"]["start"][:4])
    assert starts == ["cold", "warm"]
