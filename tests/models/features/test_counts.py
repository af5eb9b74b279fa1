from dataclasses import replace

import numpy as np
import pytest

from models.counts.counting import count_data
from models.data.features import encode_features
from models.data.histories import SECONDS_PER_DAY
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


def test_a_user_who_comes_just_after_the_lists_are_made_has_a_short_wait():
    data = dataset({"ann": "a b c", "bob": "a b c", "last": "a"})
    days = np.array([1, 8, 15, 6, 13, 20, 21])
    data = data.with_histories(replace(data.histories, times=days * SECONDS_PER_DAY))
    ann, bob, last = (features(data, user, "a") for user in ("ann", "bob", "last"))
    assert ann["wait"] == pytest.approx(-0.3, abs=0.02)
    assert bob["wait"] == pytest.approx(0.3, abs=0.02)
    assert ann["comes_early"] > 0.8 > bob["comes_early"] == 0
    assert (last["still_here"], bob["still_here"]) == pytest.approx((1, 0), abs=1e-3)


def test_the_item_that_opens_visits_and_that_of_loyal_users_stand_out():
    data = dataset({"ann": "x x loyal", "bob": "opener later"})
    times = np.array([0, 1, 2, 2, 2]) * SECONDS_PER_DAY
    data = data.with_histories(replace(data.histories, times=times))
    loyal, opener, later = (features(data, "ann", item) for item in ("loyal", "opener", "later"))
    assert loyal["loyal_lift"] > opener["loyal_lift"] == later["loyal_lift"]
    assert loyal["opening_lift"] == opener["opening_lift"] > later["opening_lift"]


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
