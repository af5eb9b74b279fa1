from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.dataset import Entities
from models.errors import NotFiniteError
from models.popular.config import PopularConfig
from models.ranking.recommender import Recommender
from models.ranking.rules import ItemRules, Policy
from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from tests.models.examples import (
    dataset,
    fixed,
    listed,
    rank,
    rings,
)


def test_seen_and_unavailable_items_go_before_the_cut():
    model, data = fixed(a=5, b=4, c=3, d=2, e=1), dataset({"ann": "a -c", "bob": "a b c d"})
    assert listed(rank(model, data, 2)) == ["b d", "e"]
    assert listed(rank(model, data, 2, exclude_seen=False)) == ["a b", "a b"]
    assert listed(rank(model, data, 9, rules=ItemRules(frozenset("bez")))) == ["d", ""]


def test_a_user_who_has_seen_most_of_the_best_items_still_gets_the_next():
    model = fixed(**{f"i{n}": -n for n in range(100)})
    data = dataset({"ann": " ".join(f"i{n}" for n in range(90)), "bob": "i0"})
    assert listed(rank(model, data, 2)) == ["i90 i91", "i1 i2"]


def test_seen_means_the_whole_history_not_the_models_window():
    data = dataset({"ann": "a b c d e"}, items="a b c d e f")
    model = SSEPT(SSEPTConfig(max_length=2), data.users, data.items)
    model.has_learned.fill_(1)
    assert listed(rank(model, data, 6)) == ["f"]


def test_a_user_that_the_model_cannot_score_gets_the_fallback():
    data = dataset({"ann": "a", "bob": "-a", "cy": "z"}, items="a b z")
    model = SSEPT(SSEPTConfig(), data.users, Entities.plain(["a", "b"]))
    model.has_learned.fill_(1)
    lists = rank(model, data, 2, popular=fixed(z=3, b=2, a=1))
    assert listed(lists) == ["b", "z b", "b a"]
    assert lists.from_fallback.tolist() == [False, True, True]


def retrieving(model, **counts):
    """The model, made to take its candidates from other models."""

    class Config(PopularConfig):
        def retrieval(self, others, discovery=False):
            return counts

    model.config = Config()
    return model


def test_retrieval_bounds_what_is_scored():
    model, source = retrieving(fixed(a=1, b=2, c=3, d=4), one=2), fixed(d=1, c=2, b=3, a=4)
    assert listed(rank(model, dataset({"ann": "a"}), 2, one=source)) == ["c b"]


def test_sources_join_without_repeats():
    model = retrieving(fixed(a=1, b=2, c=3, d=4, e=5), one=3, two=3)
    sources = {"one": fixed(b=3, c=2), "two": fixed(a=3, b=2)}
    assert listed(rank(model, dataset({"ann": "e"}), 9, **sources)) == ["c b a"]


@pytest.mark.parametrize("cap", [None, 1])
def test_several_lists_read_each_history_once_and_equal_those_made_alone(models, monkeypatch, cap):
    data, calls, queries = rings(30), [], SSEPT.queries
    rules = ItemRules(max_per_category=cap, categories={"r0i1": ["x"], "r0i2": ["x"]})
    recommender = Recommender(models, Policy(3, True, rules))
    alone = {name: listed(recommender.lists(data, [name])[name]) for name in models}

    monkeypatch.setattr(SSEPT, "queries", lambda m, own: calls.append(len(own)) or queries(m, own))
    assert {name: listed(each) for name, each in recommender.lists(data, models).items()} == alone
    assert sum(calls) == 30


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_an_error(bad):
    with pytest.raises(NotFiniteError):
        rank(fixed(a=1, b=bad), dataset({"ann": "a"}), 1)


@given(
    st.lists(st.sets(st.sampled_from("xyz"), max_size=2), min_size=1, max_size=12),
    st.integers(1, 3),
    st.booleans(),
)
def test_a_capped_list_is_the_greedy_one_however_deep_it_must_look(tail, cap, retrieves):
    categories = {f"i{n}": sorted(names) for n, names in enumerate([{"x"}] * 60 + tail)}
    model, expected, used = fixed(**{id_: -n for n, id_ in enumerate(categories)}), [], Counter()
    for id_, names in list(categories.items())[2:]:
        if all(used[name] < cap for name in names):
            expected.append(id_)
            used.update(names)
    rules = ItemRules(frozenset(["i1"]), None, cap, categories)
    ranked = retrieving(fixed(**{id_: -n for n, id_ in enumerate(categories)}), source=5)
    lists = rank(
        ranked if retrieves else model, dataset({"ann": "i0"}), 5, rules=rules, source=model
    )
    assert listed(lists) == [" ".join(expected[:5])]
