from dataclasses import replace

import numpy as np

from models.data.dataset import Dataset, Entities
from models.data.features import Features, encode_features
from models.data.histories import SECONDS_PER_DAY, Histories, offsets_of
from models.data.text import encode_texts
from models.data.vocabulary import Vocabulary
from models.evaluation.splits import by_time, leave_one_out
from models.popular.config import PopularConfig
from models.ranking.cold_start import with_cold_start_items
from models.ranking.config import BlendConfig
from models.ranking.rules import ItemRules, Policy
from models.training.stages import fit, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import blend_lists, dataset, listed, rank, rings


def test_a_new_item_goes_to_the_users_of_its_kind(ssept):
    ids = [*ssept.items.vocabulary.ids, "r1new", "r2new", "featureless"]
    catalogue = Entities(
        Vocabulary(ids), encode_features({"ring": [*(id_[:2] for id_ in ids[:-1]), ""]}, len(ids))
    )
    model, rules = (
        with_cold_start_items(ssept, catalogue, 10),
        ItemRules(allowed=frozenset(ids[-3:])),
    )
    users = dataset({"ann": "r1i1 r1i2 r1i3", "bob": "r2i1 r2i2 r2i3"})
    assert listed(rank(model, users, 3, rules=rules)) == ["r1new r2new", "r2new r1new"]


def test_all_the_default_models_take_new_items_together(models):
    ids = [*models["ssept"].items.vocabulary.ids, "r1new"]
    features = encode_features({"ring": [id_[:2] for id_ in ids]}, len(ids))
    catalogue = Entities(Vocabulary(ids), features)
    grown = {name: with_cold_start_items(each, catalogue, 10) for name, each in models.items()}
    data = replace(leave_one_out(rings(), True).validation.before, new_items=catalogue)
    grown["blend"] = models["blend"].recounted(data)
    policy = Policy(3, True, ItemRules(allowed=frozenset(["r1new"])), discovery=0.5)
    assert blend_lists(grown, dataset({"ann": "r1i1 r1i2"}), policy) == ["r1new"]


def test_a_title_alone_earns_a_new_item_a_place_in_the_blend():
    kinds = [f"kind{n}" for n in range(12)]
    # No two users share an item but for their last ones, so only the titles tell who likes what.
    data = dataset(
        {
            f"u{n}": f"k{n % 12}-{n}a k{n % 12}-{n}b k{n % 12}-{(n + 12) % 120}a k0-0b"
            for n in range(120)
        }
    )
    ids = [*data.items.vocabulary.ids, *(f"k{n}-new" for n in range(12))]
    text = encode_texts([kinds[int(id_[1:].partition("-")[0])] for id_ in ids])
    catalogue = Entities(Vocabulary(ids), replace(Features.none(len(ids)), text=text))
    window = leave_one_out(replace(data, items=catalogue), True).validation
    members = {"popular": fit("popular", PopularConfig(), window, TrainingOptions()).model}
    blend = fit("blend", BlendConfig(), window, TrainingOptions(), members).model
    lists = rank(
        blend.recounted(replace(window.before, new_items=catalogue)),
        window.before.take(np.arange(3)),
        25,
    )
    new = [[item for item in row.split() if "new" in item][:1] for row in listed(lists)]
    assert new == [["k0-new"], ["k1-new"], ["k2-new"]]


def magazine(dead_stock):
    """Each of 300 readers follows one of 20 authors, who each publish every week."""
    rng, events = np.random.default_rng(0), []
    for user, week in np.ndindex(300, 7):
        time = (7 * week + 1) * SECONDS_PER_DAY
        events += [(user, 20 * week + user % 20, time), (user, rng.integers(20 * week + 20), time)]
    users, items, times = np.array(events).T
    clicks = items.astype("i4"), np.ones(len(items), bool), times
    histories = Histories(np.arange(300, dtype="i4"), offsets_of(np.bincount(users)), *clicks)
    count = 160 + dead_stock
    authors = encode_features({"author": [f"a{n % 20}" for n in range(count)]}, count)
    catalogue = Entities(Vocabulary(map(str, range(count))), authors)
    readers = Entities.plain(list(map(str, range(300))))
    return Dataset(readers, catalogue, histories, new_items=catalogue.take(np.arange(140, count)))


def test_new_items_get_places_and_their_chance_falls_with_the_stock_that_never_sells():
    chances = []
    for data in (magazine(0), magazine(200)):
        split = by_time(data, 49 * SECONDS_PER_DAY, 7, 1, True)
        *_, served = train_stages("blend", BlendConfig(), split, TrainingOptions())
        lists = rank(served.model, data, 10)
        is_new = lists.items_in(data.items.vocabulary) >= 140
        chances.append(lists.scores[is_new].max(initial=0))
        if len(chances) == 1:
            own = [str(140 + user % 20) for user in range(300)]
            assert (
                np.mean([id_ in row.split() for id_, row in zip(own, listed(lists), strict=True)])
                > 0.9
            )
    assert chances[1] < chances[0] / 2
