from dataclasses import replace

import numpy as np
import pytest

from models.counts.counting import count_data
from models.data.features import encode_features
from models.features.features import features_of
from models.features.profile import Profile
from models.features.repeats import REPEATS
from tests.models.examples import dataset, rings


def features(data, user, item):
    counts = count_data(data, 7)
    own = data.take(data.users.vocabulary.indexes([user])).histories_in(counts.users, counts.items)
    columns = features_of(Profile(counts, own), np.arange(len(counts.items))[None], True)
    at = counts.items.vocabulary.ids.index(item)
    return {name: each[0, at % each.shape[1]] for name, each in columns.items()}


def test_trends_count_users_and_repeats_count_a_users_days():
    data = dataset({"ann": "a b a -c b", "bob": "a c c"})
    found = features(data, "ann", "a")
    assert found["trend_2"] == pytest.approx(np.log(0.1 + 1 / 2 + 1 / 4))
    assert [found[f"repeat{name}"] for name in ("", "_count", "_visits", "_7")] == pytest.approx(
        [1, np.log(2), np.log(4), np.log1p(2 ** (-4 / 7) + 2 ** (-2 / 7))]
    )
    assert {features(data, "ann", "c")[name] for name in REPEATS} == {0}


def test_an_item_is_due_by_the_users_own_interval():
    data = dataset({"ann": "milk x x " * 6 + "x", "bob": "milk " + "x " * 14 + "milk x x x"})
    ann, bob = (features(data, user, "milk") for user in ("ann", "bob"))
    assert ann["since"] == bob["since"]
    assert ann["due"] > 0 > bob["due"]
    assert (ann["last_gap"], bob["last_gap"]) == pytest.approx(np.log1p([3, 15]))


@pytest.mark.parametrize("table", ["after", "together", "now", "lately", "ease"])
def test_related_items_lead_with_the_users_own_ring(table):
    counts = count_data(data := rings(), 7)
    histories = data.histories_in(counts.users, counts.items)
    best = Profile(counts, histories).related[table].best(1, np.ones(60, bool), [])[1, :, 0]
    ring = np.array([id_[:2] for id_ in counts.items.vocabulary.ids])
    assert ring[best].tolist() == ring[histories.items[histories.offsets[:-1]]].tolist()


@pytest.mark.parametrize("spelling", ["brand {}", "{}"], ids=["names", "numbers"])
def test_a_column_may_have_any_number_of_values(spelling):
    data = dataset(
        {f"u{n}": f"{n}a" for n in range(700)} | {"all": " ".join(f"{n}b" for n in range(700))}
    )
    brands = [spelling.format(id_[:-1]) for id_ in data.items.vocabulary.ids]
    data = replace(
        data, items=replace(data.items, features=encode_features({"brand": brands}, 1400))
    )
    own, other = (features(data, "u699", item)["brand:taste_clicks"] for item in ("699b", "698b"))
    assert (own, other) == pytest.approx((np.log(2), 0))


def test_a_small_segment_has_no_list_that_would_give_its_users_away():
    data = dataset({f"u{n}": "secret" if n < 19 else "usual" for n in range(39)})
    towns = encode_features({"town": ["hamlet"] * 19 + ["city"] * 20}, 39)
    counts = count_data(replace(data, users=replace(data.users, features=towns)), 7)
    assert counts.items.vocabulary.lookup(counts.tables["segments"].columns) == ["usual"]
