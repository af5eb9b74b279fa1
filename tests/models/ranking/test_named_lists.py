from dataclasses import replace

import numpy as np
import pytest

from models.data.histories import SECONDS_PER_DAY
from models.data.products import Products
from models.data.vocabulary import Vocabulary
from models.ranking.batch import Batch
from models.ranking.due import are_due, due_items
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, ItemRules, Policy
from models.ranking.stored import Weights
from tests.models.examples import dataset, fixed, listed, rings

SCORES = {"a": 5, "b": 4, "c": 3, "d": 2, "e": 1}
KINDS = ItemRules(categories={"a": ["tea"], "b": ["tea"], "c": ["tea", "mug"], "e": ["mug"]})


def named(data, policy):
    recommender = Recommender({"model": fixed(**SCORES)}, Policy(1, True), {"own": policy})
    return listed(recommender.all_lists(data, {"model": [MAIN, "own"]})["model"]["own"])


@pytest.mark.parametrize(
    ("policy", "lists"),
    [
        (Policy(3, False, only_seen=True), ["d", "a e"]),
        (Policy(2, True, boosts={"e": 1000, "a": 0}), ["e c", "b c"]),
        (Policy(2, True, pins=("e", "new")), ["e new", "new b"]),
        (Policy(2, True, ItemRules(frozenset("e")), pins=("e", "c")), ["c a", "c b"]),
        (Policy(2, True, KINDS, per_category=True), ["c e a c", "c b c"]),
        (Policy(2, True, KINDS, per_category=True, categories=1), ["a c", "b c"]),
        (Policy(3, False, max_seen=1), ["a b c", "a b c"]),
        (Policy(3, False, max_seen=0), ["a c e", "b c d"]),
    ],
)
def test_a_named_list_follows_its_own_policy(policy, lists):
    assert named(dataset({"ann": "d -b", "bob": "e a"}), policy) == lists


def test_an_item_rests_unless_it_was_taken_after_it_was_served():
    data = dataset({"ann": "b e a"}, items="a b c d e")
    served = dataset({"ann": "a b c"}, items="a b c d e").histories
    data = replace(data, resting={"own": replace(served, times=np.ones(3, int))})
    assert named(data.without_taken(), Policy(3, False)) == ["a d e"]


def test_an_item_is_due_once_its_shortest_interval_has_passed_until_it_has_lapsed():
    days = {"lapsed": (0, 4), "once": (20,), "soon": (12, 22), "later": (5, 29), "late": (10, 18)}
    days |= {"uneven": (0, 24, 29), "regular": (2, 13, 24)}
    events = sorted((day, item) for item, each in days.items() for day in each)
    data = dataset({"ann": " ".join(item for _, item in events)})
    clicks = replace(data.histories, times=np.array([day for day, _ in events]) * SECONDS_PER_DAY)
    due = due_items(clicks, span := range(30 * SECONDS_PER_DAY, 37 * SECONDS_PER_DAY))
    found = zip(data.items.vocabulary.lookup(due.items), due.times // SECONDS_PER_DAY, strict=True)
    assert dict(found) == {"soon": 32, "late": 26, "uneven": 36, "regular": 35}
    asked = data.items.vocabulary.indexes(["soon", "late", "regular", "once"])[None]
    chances = np.array([[0.5, 0.01, 0.01, 0.5]])
    assert are_due(clicks, asked, chances, span).tolist() == [[True, False, True, False]]


@pytest.mark.parametrize("name", ["blend", "ssept"])
def test_a_cap_on_seen_items_leaves_the_list_full(models, name):
    data = rings(30, seed=1)
    lists = Recommender(models, Policy(6, False, max_seen=1)).lists(data, [name])[name]
    items = lists.items_in(data.items.vocabulary)
    assert (lists.items >= 0).all()
    assert data.histories.has(np.arange(30)[:, None], items).sum(axis=1).max() <= 1


def test_other_lists_leave_the_main_list_as_it_is(models):
    data, main = rings(30, seed=1), Policy(5, True)
    others = {"again": Policy(3, False, only_seen=True), "far": Policy(8, True, discovery=1)}
    together = Recommender(models, main, others).all_lists(data, {"blend": [MAIN, *others]})
    alone = Recommender(models, main).lists(data, ["blend"])["blend"]
    assert listed(together["blend"][MAIN]) == listed(alone)


def test_a_product_that_the_item_file_no_longer_has_is_not_listed():
    sizes = Products({"s": "tee", "m": "tee"}, clicks={"m": 2})
    model, data = fixed(**{sizes.product_of["s"]: 2, "a": 1}), dataset({"ann": "z"})
    for products, expected in ((sizes, "m a"), (Products(), "a")):
        recommender = Recommender({"model": model}, Policy(2, True), products=products)
        assert listed(recommender.lists(data, ["model"])["model"]) == [expected]


def test_an_item_that_only_shares_a_parents_number_is_not_that_product():
    titles = {"8": "Blue mug", "9": "Logo tee", "5": "Wool coat, S", "6": "Logo tee, S"}
    products = Products({"1": "7", "3": "1", "5": "8", "6": "9"}, titles)
    alike = [products.product_of.get(a) == products.product_of[b] for a, b in ("13", "85", "96")]
    assert alike == [False, False, True]


def test_a_list_by_category_shows_that_categorys_variant_and_a_pin_needs_no_parent_in_stock():
    sizes = Products({"s": "tee", "m": "tee"})
    rules = ItemRules(frozenset(["tee"]), categories={"s": ["sale"], "m": ["new"], "a": ["new"]})
    policy = Policy(2, True, rules, per_category=True, pins=("tee",))
    recommender = Recommender({"model": fixed(a=1)}, policy, products=sizes)
    assert listed(recommender.lists(dataset({"ann": "z"}), ["model"])["model"]) == ["m a s"]


@pytest.mark.parametrize("name", ["blend", "purs", "ssept"])
def test_every_user_who_has_not_seen_an_item_has_a_chance_of_it(models, name):
    data = rings(30, seed=1)
    asked = np.zeros((30, 1), np.int32), Vocabulary(["r2i3"])
    chances = Recommender(models, Policy(1, True)).chances_of(name, data, *asked)[:, 0]
    has_seen = data.histories.has(np.arange(30), data.items.vocabulary.indexes(["r2i3"]))
    assert list(np.isnan(chances)) == list(has_seen)


@pytest.mark.parametrize(
    ("served", "weights", "searched"),
    [
        (["blend"], {}, {"popular"}),
        (["blend"], {"purs": 0.1}, {"popular"}),
        (["blend"], {"ssept": 0.4, "purs": 0.1}, {"popular", "ssept"}),
        (["blend", "ssept"], {}, {"popular", "ssept"}),
    ],
)
def test_a_model_that_is_not_served_orders_the_blends_candidates(
    models, monkeypatch, served, weights, searched
):
    blend = models["blend"].with_counts(models["blend"].counts)
    blend.base, searches, search = Weights(weights), set(), Batch._searched
    models, data, policy = models | {"blend": blend}, rings(30, seed=1), Policy(5, True)
    own = Recommender(models, policy).lists(data, models)
    monkeypatch.setattr(Batch, "_searched", lambda b, m, key: searches.add(m) or search(b, m, key))
    found = Recommender(models, policy, served=served).lists(data, models)
    assert searches == searched
    for name in models:  # in so small a catalogue, the blend's candidates hold each one's best
        assert listed(found[name]) == listed(own[name])
        assert found[name].scores == pytest.approx(own[name].scores, abs=1e-4)
