import lightgbm
import numpy as np
import torch

from models.artifacts import load_model, save_model
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import by_time, leave_one_out
from models.ranking.batch import Batch
from models.ranking.blend import Blend
from models.ranking.config import BlendConfig
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, Policy
from models.ranking.trees import Trees
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import blend_lists, dataset, rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


def test_the_blend_is_as_good_as_its_best_base_model(models):
    found = Evaluator(SPLIT.test).list_metrics(Recommender(models, Policy(10, True)), models)
    ndcg = {name: metrics["ndcg_at_10"] for name, metrics in found.items()}
    assert ndcg.pop("blend") > 0.97 * max(ndcg.values())


def test_own_items_are_candidates_only_where_repeats_are_allowed():
    data = dataset({f"u{n}": f"own{n} hit own{n} " * 14 for n in range(60)})
    for exclude_seen in (False, True):
        split = by_time(data, 42 * SECONDS_PER_DAY, 7, 1, exclude_seen)
        members = {
            "popular": fit(
                "popular", MODELS["popular"].config(), split.validation, TrainingOptions()
            ).model
        }
        config = BlendConfig(candidates=1, trending=1)
        blend = fit("blend", config, split.validation, TrainingOptions(), members).model
        lists = blend_lists(members | {"blend": blend}, data, Policy(2, exclude_seen))
        assert {f"own{n}" in row.split() for n, row in enumerate(lists)} == {not exclude_seen}


def test_base_models_may_have_other_vocabularies(models):
    ssept, data = models["ssept"], SPLIT.test.before
    order = np.arange(len(ssept.items))[::-1].copy()
    moved = ssept.grown(ssept.users, ssept.items)
    moved.items = Entities(ssept.items.take(order).vocabulary, ssept.items.features)
    moved.item_table.weight.data = ssept.item_table.weight.data[order]
    lists = (blend_lists(models | {"ssept": e}, data, Policy(1, True)) for e in (ssept, moved))
    assert models["blend"].base_weights["ssept"] > 0
    assert next(lists) == next(lists)


def test_a_new_best_seller_reaches_the_list_of_old_weights_once_recounted(models):
    data = dataset({"ann": "r1i1 r1i2"} | {f"new{n}": "r0i1 hit" for n in range(300)})
    tonight = {name: model.recounted(data) for name, model in models.items()}
    assert tonight["ssept"] is models["ssept"]
    assert tonight["blend"].settings() == models["blend"].settings()
    assert "hit" not in blend_lists(models, data, Policy(10, True))[0].split()
    assert "hit" in blend_lists(tonight, data, Policy(10, True))[0].split()


def test_a_blend_that_is_stored_without_counts_knows_no_user_or_item(models, tmp_path):
    save_model("blend", models["blend"].with_counts(None), tmp_path)
    stored, data = load_model(tmp_path), SPLIT.validation.before
    assert (stored.lacks_counts, len(stored.users), len(stored.items)) == (True, 0, 0)
    policy, recounted = Policy(5, True), models | {"blend": stored.recounted(data)}
    assert blend_lists(recounted, data, policy) == blend_lists(models, data, policy)


def test_an_item_of_the_far_tail_is_reached_through_a_related_item():
    hits = {f"fan{n}": " ".join(f"hit{(n + m) % 1200}" for m in range(4)) for n in range(1200)}
    data = dataset(hits | {"ann": "rare", "bob": "rare rarer"})
    blend, ann = Blend(BlendConfig()).recounted(data), data.take(np.array([1200]))
    batch = Batch(Recommender({"blend": blend}, Policy(10, True)).catalogue, ann, {MAIN: 10})
    (rarer,) = blend.items.vocabulary.indexes(["rarer"])
    found = {name for name, items in batch.sources("blend", MAIN).items() if rarer in items}
    assert found >= {"after", "together", "now", "lately"}


def test_the_trees_give_lightgbms_scores():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 5)).round(1).astype(np.float32)
    settings = {"num_leaves": 9, "use_missing": False, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, rows[:, 0] * rows[:, 1]), 20)
    found = Trees.of(booster.dump_model(), 8)(torch.from_numpy(rows).view(40, 50, 5))
    np.testing.assert_allclose(found.flatten(), booster.predict(rows), atol=1e-5)
