import numpy as np

from models.data.next_days import NextDays
from tests.models.examples import dataset


def targets_after_each_event(data, wanted, days):
    histories, rng = data.histories, np.random.default_rng(0)
    after = np.arange(len(histories.items)).repeat(100).reshape(-1, 100)
    drawn = NextDays(histories, wanted, days).draw(after, np.full(after.shape, -1), 1, rng)
    names = np.array([*data.items.vocabulary.lookup(histories.items), ""])
    return ["".join(sorted(set(row))) for row in names[drawn]]


def test_targets_come_from_the_days_that_begin_with_the_next_visit():
    data = dataset({"ann": "a b c d e", "bob": "f g"})
    data.histories.times[:5] = np.array([0, 0, 20, 22, 23]) * 86_400
    found = targets_after_each_event(data, data.histories.clicked, 3)
    assert found == ["cd", "cd", "de", "e", "", "g", ""]


def test_only_wanted_events_are_targets():
    data = dataset({"ann": "a -b a c"})
    wanted = data.histories.clicked & data.histories.is_first
    assert targets_after_each_event(data, wanted, 7) == ["c", "c", "c", ""]
