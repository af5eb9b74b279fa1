import weakref

import numpy as np
import pytest
from scipy import sparse

from models.features.counts import SparseRows, matrix_of
from models.features.pace import Pace
from models.features.repeats import Repeats
from models.ranking.config import BlendConfig
from models.ranking.ranker import Blend
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from tests.models.examples import all_candidates, dataset, rings


def features_of(data, user, item):
    blend = Blend(BlendConfig(), data.users, data.items)
    blend.count(data.histories)
    candidates = all_candidates(blend, data)
    row = candidates.rows.tolist().index(data.users.vocabulary.ids.index(user))
    position = candidates.items[row].tolist().index(data.items.vocabulary.ids.index(item))
    values = blend.features(candidates, {})[row, position].tolist()
    return dict(zip(blend.names, values, strict=True))


def test_trends_count_users_and_repeats_count_a_users_days():
    data = dataset({"ann": "a b a -c b", "bob": "a c c"})
    found = features_of(data, "ann", "a")
    assert found["trend_2"] == pytest.approx(np.log(0.1 + 1 / 2 + 1 / 4))
    assert [found[f"repeat{name}"] for name in ("", "_count", "_visits", "_7")] == pytest.approx(
        [1, np.log(2), np.log(4), np.log1p(2 ** (-4 / 7) + 2 ** (-2 / 7))]
    )
    assert {features_of(data, "ann", "c")[name] for name in (*Repeats.names, *Pace.names)} == {0}


@pytest.mark.parametrize("feature", ["together_ever", "together_lately", "feature_taste"])
def test_taste_singles_out_the_users_own_ring(feature):
    data = rings()
    own = data.items.vocabulary.ids[data.histories.items[0]][:2]
    found = {
        ring: features_of(data, "u0", f"{ring}i3")[feature] for ring in ("r0", "r1", "r2", "r3")
    }
    assert [ring for ring, value in found.items() if value > found[own] / 2 > 0] == [own]


def test_an_item_is_due_by_the_users_own_pace():
    data = dataset({"ann": "milk x x " * 6 + "x", "bob": "milk " + "x " * 14 + "milk x x x"})
    ann, bob = (features_of(data, user, "milk") for user in ("ann", "bob"))
    assert ann["since"] == bob["since"]
    assert ann["due"] > 0 > bob["due"]
    assert (ann["last_gap"], bob["last_gap"]) == pytest.approx(np.log1p([3, 15]))


@pytest.mark.parametrize("plane", ["users_ever", "users_lately", "items_soon", "ease", "content"])
def test_a_plane_leads_with_the_users_own_ring(plane):
    data = rings().continuing()
    blend = Blend(BlendConfig(per_source=1), data.users, data.items)
    blend.count(data.histories)
    items, scores = blend.planes(data.histories)[plane]
    ring = np.array([id_[:2] for id_ in data.items.vocabulary.ids])
    own = ring[data.histories.items[data.histories.offsets[:-1]]]
    assert ring[items[scores.argmax(dim=1)]].tolist() == own.tolist()


def test_a_user_is_not_their_own_neighbour():
    data = dataset({"ann": "a b", "bob": "a c"})
    blend = Blend(BlendConfig(per_source=1), data.users, data.items)
    blend.count(data.histories)
    items, scores = blend.planes(data.histories)["users_ever"]
    assert [sorted(items[row > 0].tolist()) for row in scores] == [[0, 2], [0, 1]]


def test_sums_of_full_and_nearly_empty_rows_equal_the_plain_product():
    data, rng = rings(), np.random.default_rng(0)
    shape, weights = (len(data.items), 50), rng.random(len(data.histories.items))
    matrix = rng.random(shape) * (rng.random(shape) < rng.random((shape[0], 1)) ** 3)
    rows = SparseRows()
    rows.set(sparse.csr_array(matrix))
    expected = matrix_of(data.histories, weights, shape[0]) @ matrix
    assert rows.summed(data.histories, weights, 50).numpy() == pytest.approx(expected, rel=1e-5)


def test_the_planes_of_earlier_batches_are_freed(monkeypatch):
    data, made, held, planes = rings(), [], [], Blend.planes
    blend = Blend(BlendConfig(per_source=5), data.users, data.items)
    blend.count(data.histories)

    def watched(self, histories):
        held.append(sum(each() is not None for each in made))
        found = planes(self, histories)
        made.append(weakref.ref(found["ease"].scores))
        return found

    monkeypatch.setattr(Blend, "planes", watched)
    monkeypatch.setattr("models.ranking.candidates.MAX_BLEND_USERS", 20)
    Recommender({"blend": blend}, Policy(3, True)).lists(data, ["blend"])
    assert (len(held), max(held)) == (10, 1)
