"""The night's counts are made once, and a step that lacks them makes the same ones."""

import os
from datetime import date

import numpy as np
import pytest

from models.counts import counting
from pipeline.runs.context import Night
from pipeline.scoring.counts import NightCounts
from pipeline.scoring.training_data import load_split
from tests.projects import LIST, NEXT_NIGHT, NIGHTS, NO_NETWORK, nightrec, printed, rows

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_later_steps_read_the_counts_and_damaged_ones_are_made_again(shop_with, monkeypatch):
    project = shop_with(models=NO_NETWORK | {"blend": {"windows": 1}})
    assert nightrec(project, "run", "--date", NEXT_NIGHT) == 0
    served, counted, sum_demand = rows(project, "live", *LIST), [], counting.sum_demand
    monkeypatch.setattr(counting, "sum_demand", lambda log: counted.append(1) or sum_demand(log))

    def times_counted(*steps):
        counted.clear()
        for step in steps:
            assert nightrec(project, step, "--date", NEXT_NIGHT, "--force") == 0
        return len(counted)

    assert (times_counted("train"), times_counted("evaluate", "promote")) == (2, 0)
    for file in project.config.home_path.glob(f"nights/{NEXT_NIGHT}/counts/*/counts.safetensors"):
        os.truncate(file, 100)
    assert times_counted("train") == 4
    for step in ("evaluate", "promote", "publish"):
        assert nightrec(project, step, "--date", NEXT_NIGHT) == 0
    assert rows(project, "live", *LIST) == served


def test_versions_are_compared_on_a_night_whose_records_are_gone(shop_with, capsys):
    project = shop_with()
    before = printed(project, capsys, "compare", "1", "3")
    project.storage.delete(f"nights/{NIGHTS[-1]}")
    assert printed(project, capsys, "compare", "1", "3") == before


def test_a_log_in_parts_gives_the_counts_of_the_whole_and_no_task_holds_it(shop_with, monkeypatch):
    project, held = shop_with(training={"part_events": 700}), []
    night, sum_demand = Night(project, date.fromisoformat(NIGHTS[-1])), counting.sum_demand
    split = load_split(night)
    spans = split.test.before, split.test.data
    wholes = [counting.count_data(data, 7) for data in spans]
    monkeypatch.setattr(
        counting, "sum_demand", lambda log: held.append(len(log.histories.items)) or sum_demand(log)
    )
    assert nightrec(project, "counts", "--date", NIGHTS[-1]) == 0
    for data, whole in zip(spans, wholes, strict=True):
        joined = NightCounts(night)(data, 7)
        for side in ("users", "items"):
            assert getattr(joined, side).vocabulary.ids == getattr(whole, side).vocabulary.ids
        assert (joined.arrays.keys(), joined.now) == (whole.arrays.keys(), whole.now)
        for name in (name for name in whole.arrays if not name.startswith("trending")):
            np.testing.assert_allclose(joined.arrays[name], whole.arrays[name], 1e-4, 1e-4)
        for name, table in whole.tables.items():
            every = np.tile(np.arange(len(whole.items)), (len(table), 1))
            one, other = (np.sort(each.at(every)) for each in (joined.tables[name], table))
            # A part may have cut one of the weakest related items.
            np.testing.assert_allclose(one, other, atol=1e-3, err_msg=name)
    assert sum(held) == sum(len(data.histories.items) for data in spans)  # each was counted once
    assert max(held) < 2 * 700 < len(split.test.data.histories.items)
    assert not project.storage.find("staging/*")
