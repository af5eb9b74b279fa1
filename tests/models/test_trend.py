import numpy as np
import pytest
import torch

from models.data.histories import SECONDS_PER_DAY
from models.trend import Trend
from tests.models.examples import dataset, grocer


def test_tonights_offset_is_the_mean_log_of_two_fading_counts():
    trend = Trend(2, weight=0.7, horizon_days=7)
    trend.count(dataset({"ann": "a -b -b a"}).histories, for_training=False)
    logs = np.log(0.1 + 1 + np.exp2([-3 / 3, -3 / 30]))
    assert trend.tonight.tolist() == pytest.approx([0.7 * logs.mean(), 0.7 * np.log(0.1)])


@pytest.mark.parametrize("cells", [1 << 25, 1], ids=["by day", "by longer periods"])
def test_a_targets_offsets_hold_nothing_of_its_day_or_later(monkeypatch, cells):
    monkeypatch.setattr("models.trend.MAX_CELLS", cells)
    histories, found = grocer(30).histories, []
    for day in (12, 40, 69):
        for _ in range(2):
            trend = Trend(170, 1, 7)
            trend.count(histories, for_training=True)
            found.append(trend.by_period[trend.periods(np.array([day * SECONDS_PER_DAY]))])
            histories.items[histories.times >= day * SECONDS_PER_DAY] = day
            histories = histories.take(np.arange(len(histories)))  # drops what it has cached
        torch.testing.assert_close(found[-1], found[-2])
