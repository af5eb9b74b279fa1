import numpy as np
import pytest

from models.data.dataset import Dataset, Entities
from models.data.histories import Histories
from models.evaluation.evaluator import Evaluator
from models.evaluation.most_bought import most_bought
from models.evaluation.segments import cold_start_hits, ndcg_by_segment
from models.evaluation.splits import between_times

SECOND = 1 / np.log2(3)
# Before the time 10, user 0 had item 0 and user 1 had items 0, 1 and 2. Item 3 came later.
HISTORIES = Histories(
    users=np.array([0, 1]),
    offsets=np.array([0, 3, 7]),
    items=np.array([0, 0, 3, 0, 1, 2, 1]),
    clicked=np.ones(7, bool),
    times=np.array([1, 11, 12, 1, 2, 3, 11]),
)
DATA = Dataset(Entities.plain(["u", "v"]), Entities.plain(list("abcd")), HISTORIES)
LISTS = np.array([[3, 1], [0, 1]])


def test_each_kind_of_user_and_of_item_is_scored_apart():
    evaluator = Evaluator(between_times(DATA, 10, 20, exclude_seen=False))
    expected = {
        "all": [1 / (1 + SECOND), SECOND],
        "light_users": [1 / (1 + SECOND), np.nan],
        "heavy_users": [np.nan, SECOND],
        "new_to_user": [1, np.nan],
        "repeated": [0, SECOND],
    }
    found = {name: list(each) for name, each in ndcg_by_segment(evaluator, LISTS).items()}
    assert found == {name: pytest.approx(each, nan_ok=True) for name, each in expected.items()}
    assert cold_start_hits(evaluator, LISTS) == (1, 2)


def test_a_users_own_items_of_one_day_go_by_popularity():
    evaluator = Evaluator(between_times(DATA, 10, 20, exclude_seen=False))
    assert most_bought(evaluator, 1).tolist() == [[0], [0]]
