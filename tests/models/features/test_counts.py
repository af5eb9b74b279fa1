import numpy as np
import pytest

from models.ranking.config import BlendConfig
from models.ranking.ranker import Blend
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
    assert {v for name, v in features_of(data, "ann", "c").items() if "repeat" in name} == {0}


@pytest.mark.parametrize("feature", ["together_ever", "together_lately", "feature_taste"])
def test_taste_singles_out_the_users_own_ring(feature):
    data = rings()
    own = data.items.vocabulary.ids[data.histories.items[0]][:2]
    found = {
        ring: features_of(data, "u0", f"{ring}i3")[feature] for ring in ("r0", "r1", "r2", "r3")
    }
    assert [ring for ring, value in found.items() if value > found[own] / 2 > 0] == [own]
