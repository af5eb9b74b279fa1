"""Whole nights with the source and the home in a bucket."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from pipeline.runtime.places import for_delta, listing, upload
from tests.cloud.conftest import FIRST, SECOND, live, stored
from tests.cloud.servers import SECRET
from tests.pipeline.sources.test_reading import EXPECTED, ordinary_files
from tests.projects import make_project, nightrec, printed, status
from tests.servers import PASSWORD
from tests.traces import traces


@pytest.mark.cloud
def test_any_ordinary_file_gives_the_same_rows_from_a_bucket(tmp_path, bucket, services, capsys):
    files = ordinary_files()
    make_project(tmp_path / "files", files)
    (tmp_path / "files/nightrec.yaml").unlink()
    upload(tmp_path / "files", bucket / "events")
    rows = {"user": ["zoë", "NA", "x"], "item": ["007", "7", "x"], "rating": [4.5, 2, 1]}
    rows["time"] = [datetime(2024, 3, 9, hour, tzinfo=UTC) for hour in (10, 11, 12)]
    delta = for_delta(bucket / "events/table")
    write_deltalake(delta["table_uri"], pa.table(rows), storage_options=delta["storage_options"])
    DeltaTable(**delta).delete("item = 'x'")
    events = {"path": f"{bucket}/event*", "encoding": "cp1252"}
    project = make_project(tmp_path, events=events, **services)
    assert nightrec(project, "ingest") == 0
    columns = "user_id", "item_id", "event_time", "rating"
    found = stored(project, "events", *columns) + stored(project, "copies", *columns)
    found = sorted((user, item, time.timestamp(), rating) for user, item, time, rating in found)
    assert found == sorted(EXPECTED * (len(files) + 1))
    assert stored(project, "rejects", "raw") == []
    assert nightrec(project, "ingest") == 0
    assert "no new or changed event file" in capsys.readouterr().err
    assert project.storage.find("staging/*") == []


@pytest.mark.cloud
def test_every_command_works_in_a_bucket(remote_shop, bucket, on_disk, capsys):
    project = remote_shop()
    for day in (FIRST, SECOND):
        assert nightrec(project, "run", "--date", day) == 0
        assert live(project) == on_disk[day]
    user, item = on_disk[FIRST][0][2], on_disk[FIRST][0][4]
    assert on_disk[SECOND][0][4] in printed(project, capsys, "show", user)
    text = printed(project, capsys, "status", "--prometheus")
    gauges = dict(line.split() for line in text.splitlines() if not line.startswith("#"))
    shop = f'shop="{bucket.name}"'
    assert gauges[f"nightrec_live_rows{{{shop}}}"] == str(len(on_disk[SECOND]))
    assert gauges[f"nightrec_last_night_failed{{{shop}}}"] == "0"
    assert float(gauges[f'nightrec_step_seconds{{{shop},step="train_ssept"}}']) > 0

    assert nightrec(project, "export", "live", "--to", f"{bucket}/out/live.csv") == 0
    assert (bucket / "out/live.csv").read_bytes().count(b"\n") == len(on_disk[SECOND]) + 1
    project.storage.write("blocked.txt", item.encode())
    keep = dict.fromkeys(("lists_days", "sequences_days"), 2) | {"replaced_days": 0}
    project = remote_shop(publish={"blocklist": f"{bucket}/home/blocked.txt"}, retention=keep)
    assert nightrec(project, "rollback") == 0
    assert {row[2:5:2] for row in live(project)} == {
        row[2:5:2] for row in on_disk[FIRST] if row[4] != item
    }
    assert (
        nightrec(
            project, "backfill", "--from", "2025-03-25", "--to", "2025-03-25", "--mode", "data"
        )
        == 0
    )
    assert json.loads(printed(project, capsys, "backtest", "--weeks", 1, "--json"))["weeks"][0][
        "users"
    ]
    assert nightrec(project, "publish", "--mode", "champion", "--date", SECOND) == 0
    assert nightrec(project, "erase", user) == 0
    assert (user,) not in stored(project, "events", "user_id") + stored(project, "live", "user_id")
    assert not traces(bucket / "home", user)
    assert "2025-03-25: records and report" in printed(project, capsys, "prune")
    assert nightrec(project, "doctor", "--deep") == 0
    assert status(project, capsys)["failures"] == []
    assert list(project.config.file.parent.iterdir()) == [project.config.file]
    texts = (
        key
        for key in listing(bucket / "home")
        if key.endswith(("json", "html")) and "_delta" not in key
    )
    for key in texts:
        assert not any(each.encode() in project.storage.read(key) for each in (SECRET, PASSWORD))
