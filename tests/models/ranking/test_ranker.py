import torch

from models.base import Plane
from models.data.dataset import Entities
from models.data.features import encode_features
from models.data.histories import SECONDS_PER_DAY
from models.data.vocabulary import Vocabulary
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import by_time, leave_one_out
from models.features.counts import Counts
from models.ranking.cold_start import with_cold_start_items
from models.ranking.config import BlendConfig
from models.ranking.ranker import COUNT_FEATURES, Blend
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import blend_lists, dataset, fixed, rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


def test_the_blend_is_as_good_as_its_best_member(models):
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


def test_members_may_have_other_vocabularies(models):
    data = SPLIT.test.before
    order = Entities.plain(models["blend"].items.vocabulary.ids[::-1])
    moved = SPLIT.validation.before.continuing(models["blend"].users, order)
    blend = Blend(models["blend"].config, moved.users, moved.items).recounted(moved)
    blend.weights, blend.ranker = models["blend"].weights, models["blend"].ranker
    policy = Policy(1, True)
    assert blend_lists(models | {"blend": blend}, data, policy) == blend_lists(models, data, policy)


def test_a_new_best_seller_reaches_the_list_of_old_weights_once_recounted(models):
    data = dataset({"ann": "r1i1 r1i2"} | {f"new{n}": "r0i1 hit" for n in range(300)})
    tonight = {name: model.recounted(data) for name, model in models.items()}
    assert tonight["ssept"] is models["ssept"]
    assert tonight["blend"].settings() == models["blend"].settings()
    assert "hit" not in blend_lists(models, data, Policy(10, True))[0].split()
    assert "hit" in blend_lists(tonight, data, Policy(10, True))[0].split()


def test_a_recounted_blend_takes_its_cold_start_items_anew(models):
    data, ids = SPLIT.validation.before, [*models["blend"].items.vocabulary.ids, "r1new"]
    catalogue = Entities(Vocabulary(ids), encode_features({"ring": [i[:2] for i in ids]}, len(ids)))
    stored = with_cold_start_items(models["blend"], catalogue, 10)
    tonight = with_cold_start_items(stored.recounted(data), catalogue, 10)
    assert tonight.items.vocabulary.ids == ids
    torch.testing.assert_close(tonight.state_dict(), stored.state_dict(), rtol=0, atol=0)


def test_a_features_plane_is_a_source_of_candidates(monkeypatch):
    class Third(Counts):
        def planes(self, histories, now):
            return {"third": Plane(torch.tensor([2]), torch.ones(len(histories), 1))}

        def forward(self, candidates, now):
            return []

    data = dataset({"ann": "a b", "bob": "a c"})
    for name in ("trends", "pace"):
        monkeypatch.setattr(COUNT_FEATURES[name], "planes", Counts.planes)
    monkeypatch.setitem(COUNT_FEATURES, "third", Third)
    blend = Blend(BlendConfig(per_source=1), data.users, data.items)
    assert blend_lists({"popular": fixed(b=1), "blend": blend}, data, Policy(3, True)) == ["c", "b"]
