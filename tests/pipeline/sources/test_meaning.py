"""What changes the meaning of stored events makes the next training cold."""

import pytest

from pipeline.ingestion.meaning import stored_meaning
from tests.pipeline.sources.logs import ingest
from tests.projects import ONE_NETWORK, make_shop, nightrec, record

pytestmark = pytest.mark.long


def test_settings_and_forget_change_the_meaning_and_a_move_does_not(log):
    seen = [stored_meaning(log)]
    log.config.resolve("events").rename(log.config.resolve("exports"))
    for config in ({}, {"timezone": "Asia/Tokyo"}):
        assert ingest(log, events={"path": "exports"}, **config) == 0
        seen.append(stored_meaning(log))
    assert nightrec(log, "forget", "exports/1.csv") == 0
    assert seen[0] == seen[1]
    assert len({*seen, stored_meaning(log)}) == 3


def test_a_narrowed_filter_trains_cold_once(tmp_path):
    starts, project = [], make_shop(tmp_path, models=ONE_NETWORK)
    assert nightrec(project, "run", "--date", "2025-03-29") == 0
    events = project.config.events[0].model_dump(exclude_defaults=True)
    events["where"] = f"{events['columns']['user']} not like '%11'"
    project = make_shop(tmp_path, models=ONE_NETWORK, events=events, promotion={"min_users": 10**6})
    for night in ("2025-03-30", "2025-03-31"):
        assert nightrec(project, "run", "--date", night) == 0
        starts.append(record(project, night, "train-ssept")["lineage"]["start"][:4])
    assert starts == ["cold", "warm"]
    # So small a shop's ranker still gains by each day's users.
    assert record(project, night, "train-blend")["lineage"]["start"] == "cold"
