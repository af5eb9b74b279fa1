"""Category caps, new items, reasons and neighbours."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.dataset import Entities
from models.data.features import encode_features
from models.data.vocabulary import Vocabulary
from models.evaluation.splits import leave_one_out
from models.neighbours import nearest
from models.newcomers import with_newcomers
from models.ranking import Ranker
from models.reasons import REASONS, explain, interests_of
from models.rules import ItemRules
from models.ssept.config import SSEPTConfig
from models.training.stages import fit
from models.training.trainer import Run
from tests.models.examples import dataset, listed, rings
from tests.models.test_contract import SMALL_SSEPT
from tests.models.test_ranking import fixed


@given(
    st.lists(st.sets(st.sampled_from("xyz"), max_size=2), min_size=1, max_size=12),
    st.integers(1, 3),
    st.booleans(),
)
def test_a_capped_list_is_the_greedy_one_however_deep_it_must_look(tail, cap, shortlisted):
    categories = {f"i{n}": sorted(names) for n, names in enumerate([{"x"}] * 60 + tail)}
    model, expected, used = fixed(**{id_: -n for n, id_ in enumerate(categories)}), [], Counter()
    for id_, names in list(categories.items())[2:]:
        if all(used[name] < cap for name in names):
            expected.append(id_)
            used.update(names)
    rules = ItemRules(frozenset(["i1"]), None, cap, categories)
    ranker = Ranker(model, shortlist=((model, 5),) * shortlisted, rules=rules)
    assert listed(ranker.rank(dataset({"ann": "i0"}), 5)) == [" ".join(expected[:5])]


@pytest.fixture(scope="module")
def ssept():
    return fit(
        "ssept", SSEPTConfig(**SMALL_SSEPT), leave_one_out(rings(), True).validation, Run()
    ).model


def test_a_new_item_goes_to_the_users_of_its_kind(ssept):
    ids = [*ssept.items.vocabulary.ids, "r1new", "r2new", "featureless"]
    catalogue = Entities(
        Vocabulary(ids), encode_features({"ring": [*(id_[:2] for id_ in ids[:-1]), ""]}, len(ids))
    )
    ranker = Ranker(
        with_newcomers(ssept, catalogue, 10), rules=ItemRules(allowed=frozenset(ids[-3:]))
    )
    users = dataset({"ann": "r1i1 r1i2 r1i3", "bob": "r2i1 r2i2 r2i3"})
    assert listed(ranker.rank(users, 3)) == ["r1new r2new", "r2new r1new"]


def test_reasons(ssept):
    data = dataset({"ann": "r2i7 r3i2 r1i1 r1i2"})
    rules = ItemRules(allowed=frozenset(["r1i3", "r1i1", "r0i4"]))
    lists = Ranker(ssept, exclude_seen=False, rules=rules).rank(data, 3)
    found = explain(ssept, data, lists, Ranker(fixed(r0i4=1)).rank(data, 1))
    place = {id_: n for n, id_ in enumerate(listed(lists)[0].split())}
    kinds = {id_: REASONS[found.kinds[0, n]] for id_, n in place.items()}
    assert kinds == {"r1i3": "history", "r1i1": "bought_before", "r0i4": "trending"}
    assert found.vocabulary.ids[found.items[0, place["r1i3"], 0]] == "r1i2"
    assert found.unexpectedness[0, place["r0i4"]] > found.unexpectedness[0, place["r1i3"]]


def test_neighbours_exactly_and_through_faiss_with_an_honest_recall():
    rng = np.random.default_rng(0)
    vectors = (
        rng.normal(size=(40, 16))[rng.integers(0, 40, 3000)] + rng.normal(0, 0.9, (3000, 16))
    ).astype("f4")
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    truth = np.argsort(-units @ units.T, axis=1)[:, 1:6]
    assert (nearest(vectors, 5).indexes == truth).mean() > 0.999
    found = nearest(vectors, 5, exact_up_to=100)
    recall = (found.indexes[:, :, None] == truth[:, None]).any(axis=2).mean()
    assert 0.93 < recall < 1
    assert found.recall == pytest.approx(recall, abs=0.02)


def test_interests_follow_the_rings(ssept):
    ids = ["r1i1", "r2i6", "r1i2", "r2i7", "r1i3", "r2i8", "r1i4"]
    groups = interests_of(ssept, ssept.items.vocabulary.indexes(ids))
    assert [{ssept.items.vocabulary.ids[i][:2] for i in group} for group in groups] == [
        {"r1"},
        {"r2"},
    ]
