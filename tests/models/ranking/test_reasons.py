from models.ranking.contributions import Contribution
from models.ranking.reasons import REASONS, Reasoner, interests_of
from models.ranking.rules import ItemRules
from tests.models.examples import dataset, fixed, listed, rank


def test_reasons(ssept):
    data = dataset({"ann": "r2i7 r3i2 r1i1 r1i2"})
    rules = ItemRules(allowed=frozenset(["r1i3", "r1i1", "r0i4"]))
    lists = rank(ssept, data, 3, exclude_seen=False, rules=rules)
    found = Reasoner("ssept", {"ssept": ssept}).explain(data, lists, rank(fixed(r0i4=1), data, 1))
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
    for top, reason in (
        (Contribution.TOGETHER, "bought_with"),
        (Contribution.AFTER, "bought_with"),
        (Contribution.EASE, "bought_with"),
        (Contribution.LATELY, "similar_customers"),
        (Contribution.SIMILARITY, "history"),
    ):
        lists.contributions[:] = top
        found = Reasoner("blend", models).explain(data, lists, None)
        named = found.vocabulary.ids[found.items[0, 0, 0]]
        assert (REASONS[found.kinds[0, 0]], named) == (reason, "r1i2")
