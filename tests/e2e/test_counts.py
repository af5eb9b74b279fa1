"""The night's counts are made once, and a step that lacks them makes the same ones."""

import os

import pytest

from models.counts import counts
from tests.projects import LIST, NEXT_NIGHT, NIGHTS, NO_NETWORK, nightrec, printed, rows

pytestmark = pytest.mark.slow


def test_later_steps_read_the_counts_and_damaged_ones_are_made_again(shop_with, monkeypatch):
    project = shop_with(models=NO_NETWORK | {"blend": {"windows": 1}})
    assert nightrec(project, "run", "--date", NEXT_NIGHT) == 0
    served, counted, count_demand = rows(project, "live", *LIST), [], counts.count_demand
    monkeypatch.setattr(counts, "count_demand", lambda log: counted.append(1) or count_demand(log))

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
