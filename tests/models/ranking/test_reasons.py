from models.ranking.carriers import Carrier
from models.ranking.reasons import REASONS, explain, interests_of
from models.ranking.rules import ItemRules
from tests.models.examples import dataset, fixed, listed, rank


def test_reasons(ssept):
    data = dataset({"ann": "r2i7 r3i2 r1i1 r1i2"})
    rules = ItemRules(allowed=frozenset(["r1i3", "r1i1", "r0i4"]))
    lists = rank(ssept, data, 3, exclude_seen=False, rules=rules)
    found = explain("ssept", {"ssept": ssept}, data, lists, rank(fixed(r0i4=1), data, 1))
    position = {id_: n for n, id_ in enumerate(listed(lists)[0].split())}
    kinds = {id_: REASONS[found.kinds[0, n]] for id_, n in position.items()}
    assert kinds == {"r1i3": "history", "r1i1": "bought_before", "r0i4": "trending"}
    assert found.vocabulary.ids[found.items[0, position["r1i3"], 0]] == "r1i2"
    assert found.unexpectedness[0, position["r0i4"]] > found.unexpectedness[0, position["r1i3"]]


def test_interests_follow_the_rings(ssept):
    ids = ["r1i1", "r2i6", "r1i2", "r2i7", "r1i3", "r2i8", "r1i4"]
    groups = interests_of(ssept, ssept.items.vocabulary.indexes(ids))
    assert [{ssept.items.vocabulary.ids[i][:2] for i in group} for group in groups] == [
        {"r1"},
        {"r2"},
    ]


def test_a_count_names_the_click_that_it_counted(models):
    data = dataset({"ann": "r2i7 r1i2 r3i2"})
    lists = rank(models["popular"], data, 1, rules=ItemRules(allowed=frozenset(["r1i3"])))
    for carrier, reason in (
        (Carrier.COOCCURRENCE, "bought_with"),
        (Carrier.SUCCESSORS, "bought_with"),
        (Carrier.EASE, "bought_with"),
        (Carrier.NEIGHBOURS, "similar_customers"),
    ):
        lists.carriers[:] = carrier
        found = explain("blend", models, data, lists, None)
        named = found.vocabulary.ids[found.items[0, 0, 0]]
        assert (REASONS[found.kinds[0, 0]], named) == (reason, "r1i2")
