from dataclasses import replace

import numpy as np
import pytest

from models.data.dataset import Dataset, Entities
from models.data.histories import Histories, offsets_of
from models.evaluation.list_outcomes import outcome_of
from models.evaluation.most_bought import MostBought
from models.popular.config import PopularConfig
from models.popular.model import Popular
from models.ranking.money import expected_values, usual_values
from models.ranking.recommender import Recommender
from models.ranking.rules import ItemRules, Policy

ITEMS = Entities.plain(list("abcd"))


def orders(*users):
    """Each user's lines as (item, value), on one day each."""
    lines = [(item, value, day) for own in users for day, (item, value) in enumerate(own)]
    ids, values, days = zip(*lines, strict=True)
    histories = Histories(
        np.arange(len(users), dtype=np.int32),
        offsets_of(np.array([len(own) for own in users])),
        ITEMS.vocabulary.indexes(ids),
        np.ones(len(ids), bool),
        86_400 * np.array(days),
        values=np.array(values, np.float32),
    )
    return Dataset(Entities.plain([f"u{n}" for n in range(len(users))]), ITEMS, histories)


def popular(data):
    model = Popular(PopularConfig(), data.users, data.items)
    model.count(data.histories)
    return model


def spelled(lists):
    return ["".join(lists.vocabulary.lookup(row[row >= 0])) for row in lists.items]


def test_one_huge_order_does_not_rule_an_items_usual_value():
    lines = [("a", 10, 9), ("a", 1e6, 1), ("once", 1e6, 1), ("dear", 900, 3), ("loss", -2, 5)]
    ids, values, counts = zip(*lines, strict=True)
    found = usual_values(ids, np.array(values), np.array(counts))
    assert found == {"a": 13, "once": 40, "dear": 900, "loss": -2}


def test_a_users_lines_are_pulled_towards_what_is_usual():
    users = [("a", 30)] * 5, [("a", 1e6)], [("a", np.nan)]
    usual, asked = np.array([10.0, 4, 1, 1]), np.tile([0, 1], (3, 1))
    bulk, once, unknown = expected_values(orders(*users).histories, asked, usual)
    assert 28 < bulk[0] < 30
    assert 4 < bulk[1] < 12
    assert once[0] < 100
    assert list(unknown) == [10, 4]


def test_a_list_that_optimises_value_ranks_by_chance_times_money():
    data = orders([("a", 1), ("b", 5)], [("a", 1)], [("a", 1), ("c", -3)], [("d", 2)])
    policy = Policy(4, False, values={"a": 1, "b": 5, "c": -3, "d": 2})
    lists = Recommender({"popular": popular(data)}, policy).lists(data, ["popular"])["popular"]
    assert spelled(lists)[3] == "badc"
    assert lists.scores[3, 0] == pytest.approx(5 * (1 + 1 / 5), rel=1e-3)


@pytest.mark.parametrize(
    ("rules", "listed", "ndcg", "value"),
    [
        ({}, "cba", (1 / np.log2(3) + 0.5) / (1.5 + 1 / np.log2(3)), 7),
        ({"exclude_seen": True}, "ad", 1, 12),
        ({"only_seen": True}, "cb", 1 / np.log2(3), 3),
        ({"max_seen": 1}, "cad", (1 / np.log2(3) + 0.5) / (1.5 + 1 / np.log2(3)), 12),
        ({"per_category": True, "k": 1}, "bc", 0.5, 3),
    ],
)
def test_the_simple_list_obeys_the_rules_and_is_scored_on_what_it_may_hold(
    rules, listed, ndcg, value
):
    data = orders([("c", 1), ("c", 1), ("b", 1)], [("a", 1)], [("a", 1), ("d", 1)])
    kinds = ItemRules(categories={"a": ["x"], "b": ["x"], "c": ["y"], "d": ["y"]})
    policy, model = replace(Policy(3, False, kinds), **rules), popular(data)
    recommender = Recommender({"popular": model, "simple": MostBought(model)}, policy)
    past = data.take(np.array([0]))
    lists = recommender.lists(past, ["simple"])["simple"]
    later = orders([("b", 1), ("b", 2), ("a", 4), ("d", 8)])
    assert spelled(lists) == [listed]
    assert np.ravel(outcome_of(lists, policy, past.histories, later)) == pytest.approx(
        (ndcg, value)
    )
