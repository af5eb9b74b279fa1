"""What every model must do. A new model subclasses a contract and gives its name and settings."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models.artifacts import load_model, save_model
from models.data.dataset import Entities
from models.errors import NotFiniteError
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import leave_one_out, user_fraction
from models.ranking.rules import ItemRules
from models.registry import MODELS
from models.training.stages import fit, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import (
    SMALL_CTR,
    SMALL_SSEPT,
    dataset,
    listed,
    measure,
    rank,
    rings,
    spelled,
)

SPLIT = leave_one_out(rings(), exclude_seen=True)
SMALL_SPLIT = leave_one_out(rings(50), exclude_seen=True)


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


class ListContract:
    name: str
    settings: dict
    least_recall: float  # a random list has 0.2

    @classmethod
    def config(cls, **changes):
        return MODELS[cls.name].config(**cls.settings | changes)

    @pytest.fixture(scope="class")
    @classmethod
    def stages(cls):
        return {
            s.name: s.model for s in train_stages(cls.name, cls.config(), SPLIT, TrainingOptions())
        }

    def test_lists_hold_no_seen_item_or_repeat_and_scores_fall(self, stages):
        lists = rank(stages["served"], SPLIT.test.data, 55)
        seen = spelled(SPLIT.test.data, SPLIT.test.data.histories)
        for row, own, scores in zip(listed(lists), seen, lists.scores, strict=True):
            assert sorted(row.split() + own.split()) == sorted(lists.vocabulary.ids)
            assert scores.tolist() == sorted(scores, reverse=True)

    def test_learns(self, stages):
        metrics = measure(stages["holdout"], SPLIT.test)
        assert metrics["recall_at_10"] > self.least_recall

    def test_saved_model_gives_the_same_lists(self, stages, tmp_path):
        save_model(self.name, stages["served"], tmp_path)
        models = stages["served"], load_model(tmp_path)
        before, after = (rank(model, SPLIT.test.data, 5) for model in models)
        assert listed(after) == listed(before)
        np.testing.assert_array_equal(after.scores, before.scores)
        assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}

    def test_scores_do_not_depend_on_the_rest_of_the_batch(self, stages):
        model, data = stages["served"], SPLIT.test.data
        alone = [rank(model, data.take(np.array([row])), 5).scores[0] for row in range(8)]
        np.testing.assert_allclose(alone, rank(model, data, 5).scores[:8], atol=1e-4)

    def test_a_new_user_with_unknown_items_is_scored_from_the_rest(self, stages):
        data = dataset({"new": "r0i1 unknown r0i2", "newer": "r0i1 r0i2"})
        with_unknown, without = listed(rank(stages["served"], data, 5))
        assert len(with_unknown.split()) == 5
        assert with_unknown.split()[0] == without.split()[0]

    def test_recounting_the_same_events_changes_no_list(self, stages):
        model, data = stages["served"], SPLIT.test.data
        assert listed(rank(model.recounted(data), data, 5)) == listed(rank(model, data, 5))

    def test_holdout_never_sees_the_test_events(self):
        data, test = SMALL_SPLIT.test.data, SMALL_SPLIT.test
        held_out = np.arange(len(data.histories.items)) >= np.repeat(
            data.histories.offsets[:-1] + test.first, data.histories.lengths
        )
        items = np.where(held_out, 3, data.histories.items)
        other = leave_one_out(data.with_histories(replace(data.histories, items=items)), True)
        config = self.config(epochs=2) if "epochs" in self.settings else self.config()
        one, two = (
            train_stages(self.name, config, split, TrainingOptions())
            for split in (SMALL_SPLIT, other)
        )
        for _ in ("fit", "holdout"):
            assert_same_weights(next(one).model, next(two).model)


class ModelContract(ListContract):
    """For a model that scores an item whatever the other candidates are."""

    @torch.inference_mode()
    def test_candidates_score_as_in_the_whole_catalogue(self, stages):
        model = stages["served"]
        histories = SPLIT.test.data.histories_in(model.users, model.items)
        candidates = torch.randint(len(model.items), (len(histories), 4))
        whole, some = model.scorer()(histories, None), model.scorer()(histories, candidates)
        torch.testing.assert_close(some, whole.gather(1, candidates), atol=1e-4, rtol=1e-4)

    def test_growing_keeps_what_was_learned(self, stages):
        model, data = stages["served"], SPLIT.test.data
        more = model.items.vocabulary.extended(["new"])
        items = Entities(more, model.items.features.take(np.append(np.arange(len(more) - 1), -1)))
        grown = rank(model.grown(model.users, items), data, 3, rules=ItemRules(frozenset(["new"])))
        assert listed(grown) == listed(rank(model, data, 3))


class Killed(Exception):
    pass


class NetworkContract(ModelContract):
    @pytest.mark.parametrize("large_table", [10**9, 10], ids=["dense", "sparse"])
    def test_a_killed_training_resumes_to_the_same_weights(
        self, tmp_path, monkeypatch, large_table
    ):
        monkeypatch.setattr("models.layers.LARGE_TABLE", large_table)
        config, epochs = self.config(epochs=4, patience=4), []

        def die_after_two(stage, metrics):
            epochs.append(metrics)
            if len(epochs) == 2:
                raise Killed

        run = TrainingOptions(checkpoints=tmp_path, on_epoch=die_after_two)
        with pytest.raises(Killed):
            fit(self.name, config, SMALL_SPLIT.validation, run)
        resumed = fit(self.name, config, SMALL_SPLIT.validation, run)
        assert len(epochs) == 4
        assert_same_weights(
            resumed.model, fit(self.name, config, SMALL_SPLIT.validation, TrainingOptions()).model
        )

    def test_a_loss_that_is_not_finite_stops_the_training(self):
        with pytest.raises(NotFiniteError, match="learning_rate"):
            fit(
                self.name,
                self.config(learning_rate=1e30),
                SMALL_SPLIT.validation,
                TrainingOptions(),
            )

    def test_trains_where_no_user_has_two_events(self):
        split = leave_one_out(dataset({"ann": "a", "bob": "b"}), True)
        *_, served = train_stages(self.name, self.config(epochs=1), split, TrainingOptions())
        popular = fit(
            "popular", MODELS["popular"].config(), split.validation, TrainingOptions()
        ).model
        lists = rank(served.model, split.test.data, 3, popular=popular)
        assert listed(lists) == ["b", "a"]
        assert lists.from_fallback.tolist() == [self.name == "ssept"] * 2

    def test_runs_in_bfloat16(self):
        stage = fit(
            self.name,
            self.config(epochs=3, precision="bfloat16"),
            SMALL_SPLIT.validation,
            TrainingOptions(),
        )
        assert stage.curve[-1]["loss"] < stage.curve[0]["loss"]

    @pytest.mark.gpu
    def test_learns_on_cuda_and_scores_on_a_cpu(self, tmp_path):
        run = TrainingOptions(device=torch.device("cuda"), checkpoints=tmp_path / "checkpoints")
        _, holdout, _ = train_stages(self.name, self.config(), SPLIT, run)
        save_model(self.name, holdout.model, tmp_path)
        metrics = measure(load_model(tmp_path), SPLIT.test)
        assert metrics["recall_at_10"] > self.least_recall


class TestSSEPT(NetworkContract):
    name, least_recall = "ssept", 0.9
    settings = SMALL_SSEPT


class TestSSEPTSampledWithExtras(NetworkContract):
    name, least_recall = "ssept", 0.9
    settings = SMALL_SSEPT | {
        "loss": "sampled_softmax",
        "negatives": 20,
        "graph_ratio": 5,
        "item_features": True,
        "time_gaps": True,
        "recency_days": 5,
        "max_length": 4,
    }


class TestSSEPTPaper(NetworkContract):
    name, least_recall = "ssept", 0.6
    settings = SMALL_SSEPT | {"preset": "paper", "learning_rate": 0.005}


class CTRContract(NetworkContract):
    least_recall = 0.7
    settings = SMALL_CTR

    def test_tells_clicks_from_non_clicks(self):
        split = user_fraction(rings(), 0.3, True)
        model = fit(self.name, self.config(), split.validation, TrainingOptions()).model
        assert Evaluator(split.test).label_metrics(model)["auc"] > 0.9

    def test_every_part_gets_a_gradient(self, stages):
        model = stages["served"].grown(stages["served"].users, stages["served"].items)
        histories = SPLIT.test.data.histories_in(model.users, model.items)
        _, batches = model.batches(histories, True)(np.random.default_rng(0))
        model.loss(next(batches)).backward()
        assert [n for n, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


class TestPURS(CTRContract):
    name = "purs"


class TestDIN(CTRContract):
    name = "din"


class TestDeepFM(CTRContract):
    name = "deepfm"


class TestWideDeep(CTRContract):
    name, least_recall = "wide_deep", 0.6


class TestPNN(CTRContract):
    name = "pnn"


class TestDPP(CTRContract):
    name = "dpp"


class TestHOMLIN(CTRContract):
    name = "hom_lin"


class TestSPR(NetworkContract):
    name, least_recall = "spr", 0.7
    settings = {"epochs": 10, "batch_events": 128}


class TestAuralist(ModelContract):
    name, least_recall = "auralist", 0.6
    settings = {"topics": 8}


class TestBlendAlone(ListContract):
    name, least_recall = "blend", 0.35
    settings = {"per_source": 60}  # with no `popular`, its own sources must fill a list


class TestPopular(ModelContract):
    name, least_recall = "popular", 0.35
    settings = {"days": 30}


def test_every_model_has_a_contract():
    tested = {each.name for name, each in globals().items() if name.startswith("Test")}
    assert tested == set(MODELS)
