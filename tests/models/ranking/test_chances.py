"""The blend's scores are chances, whatever the log and the policy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models.data.histories import SECONDS_PER_DAY
from models.data.vocabulary import Vocabulary
from models.evaluation.splits import by_time
from models.ranking.batch import Batch
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, ItemRules, Policy
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import dataset, rings

KINDS = ItemRules(categories={f"r{r}i{i}": [f"r{r}"] for r in range(4) for i in range(15)})
POLICIES = {
    "plain": Policy(10, False),
    "seen": Policy(5, False, only_seen=True),
    "pins": Policy(5, True, pins=("r3i3", "new")),
    "boosts": Policy(5, True, boosts={"r0i1": 1e6, "r0i2": 30, "r1i1": 0}),
    "discovery": Policy(5, True, discovery=1, boosts={"r0i1": 1e6}),
    "categories": Policy(3, True, KINDS, per_category=True),
}


def unfitted(data):
    """A night on a log of one day, which leaves no window to fit the blend on."""
    data = data.with_histories(replace(data.histories, times=data.histories.times // 1000))
    window, models = by_time(data, SECONDS_PER_DAY, 7, 50, True).validation, {}
    for name in ("popular", "blend"):
        stage = fit(name, MODELS[name].config(), window, TrainingOptions(), dict(models))
        models[name] = stage.model
    return models


@pytest.fixture(scope="module", params=["fitted", "one day", "five users"])
def release(request, models):
    if request.param == "fitted":
        return models
    return unfitted(rings(5 if request.param == "five users" else 100))


def test_every_list_has_scores_from_0_to_1_that_fall_with_the_rank(release):
    data = dataset({"ann": "r0i3 r0i4 r0i6", "bob": "r1i2 -r1i5", "stranger": "unknown"})
    recommender = Recommender(release, Policy(10, True), POLICIES)
    found = recommender.all_lists(data, {"blend": [MAIN, *POLICIES]})["blend"]
    assert found[MAIN].from_fallback.tolist() == [False, False, True]
    for key, lists in found.items():
        scores = lists.scores[lists.items >= 0]
        assert 0 <= scores.min() <= scores.max() <= 1, key
        sections = lists.scores.reshape(-1, recommender.policies[key].k)
        assert (sections[:, 1:] <= sections[:, :-1]).all(), key


def test_a_list_of_unlikely_items_gets_the_chances_that_they_have_among_all(models):
    data, far = dataset({"ann": "r0i3 r0i4 r0i6"}), frozenset(f"r2i{i}" for i in range(15))
    recommender = Recommender(
        models, Policy(10, True), {"far": Policy(3, True, ItemRules(allowed=far))}
    )
    lists = recommender.all_lists(data, {"blend": ["far"]})["blend"]["far"]
    among_all = recommender.chances_of("blend", data, lists.items, lists.vocabulary)
    assert lists.scores.sum() == pytest.approx(among_all.sum(), abs=0.02)


@torch.inference_mode()
def test_a_narrow_lists_candidates_are_compared_with_the_users_best(models):
    def best_share(key):
        ranked = batch.ranked("blend", key)
        columns = batch.query("blend").columns(ranked, has_repeats=False)
        is_weak = ranked.items == models["blend"].items.vocabulary.indexes(["r0i12"])[0]
        return columns["together_ever_of_best"][(is_weak & ranked.mask).numpy()].item()

    narrow = {"one": Policy(3, True, ItemRules(allowed=frozenset(["r0i12"])))}
    catalogue = Recommender(models, Policy(10, True), narrow).catalogue
    batch = Batch(catalogue, dataset({"ann": "r0i3 r0i4 r0i6"}), {MAIN: 10, "one": 3})
    assert 0 < best_share("one") == best_share(MAIN) < 1


def test_an_audience_has_scores_from_0_to_1(release):
    chances = Recommender(release, Policy(1, True)).chances_of(
        "blend", rings(30, 1), np.zeros((30, 1), np.int32), Vocabulary(["r0i3"])
    )
    assert 0 <= np.nanmin(chances) < np.nanmax(chances) <= 1


def test_a_fallback_rows_chance_is_about_the_share_of_users_who_lately_clicked_the_item():
    release = unfitted(dataset({f"u{n}": "a" if n < 30 else "b" for n in range(100)}))
    lists = Recommender(release, Policy(2, True)).lists(dataset({"new": "z"}), ["blend"])["blend"]
    assert lists.scores[0] == pytest.approx([0.7, 0.3], abs=0.01)


def test_a_basket_adds_to_the_chances_of_what_is_bought_with_it(models):
    data = dataset({"u0": "r0i0 r0i1"}, items="r0i0 r0i1 r0i2 r2i7")
    together = dataset({"u0": "r2i7"}, items="r0i0 r0i1 r0i2 r2i7").histories
    asked, vocabulary = np.array([[2, 3]]), data.items.vocabulary

    def chances(score):
        basket = replace(data, companions=replace(together, values=np.float32([score])))
        recommender = Recommender(models, Policy(5, True))
        return recommender.chances_of("blend", basket, asked, vocabulary)[0]

    assert chances(1) - chances(0) == pytest.approx([0, 0.25], abs=1e-6)
