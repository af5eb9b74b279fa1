"""What every model must do. A new model subclasses a contract and gives its name and settings."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models.data.dataset import Entities
from models.errors import NotFiniteError
from models.evaluation.measure import Judge
from models.evaluation.splits import leave_one_out, user_fraction
from models.ranking import Ranker
from models.registry import MODELS
from models.rules import ItemRules
from models.store import load_model, save_model
from models.training.device import to_device
from models.training.optimiser import Optimiser
from models.training.stages import fit, train_stages
from models.training.trainer import Run
from tests.models.examples import dataset, listed, rings, spelled

SPLIT = leave_one_out(rings(), exclude_seen=True)


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


class ModelContract:
    name: str
    settings: dict
    least_recall: float  # a random list has 0.2

    @classmethod
    def config(cls, **changes):
        return MODELS[cls.name].config(**cls.settings | changes)

    @pytest.fixture(scope="class")
    @classmethod
    def stages(cls):
        torch.set_num_threads(1)
        return {s.name: s.model for s in train_stages(cls.name, cls.config(), SPLIT, Run())}

    def test_lists_hold_no_seen_item_or_repeat_and_scores_fall(self, stages):
        lists = Ranker(stages["served"]).rank(SPLIT.test.data, 55)
        seen = spelled(SPLIT.test.data, SPLIT.test.data.histories)
        for row, own, scores in zip(listed(lists), seen, lists.scores, strict=True):
            assert sorted(row.split() + own.split()) == sorted(lists.vocabulary.ids)
            assert scores.tolist() == sorted(scores, reverse=True)

    def test_learns(self, stages):
        metrics = Judge(SPLIT.test).lists(Ranker(stages["holdout"]))
        assert metrics["recall_at_10"] > self.least_recall

    def test_saved_model_gives_the_same_lists(self, stages, tmp_path):
        save_model(self.name, stages["served"], tmp_path)
        models = stages["served"], load_model(tmp_path)
        before, after = (Ranker(model).rank(SPLIT.test.data, 5) for model in models)
        assert listed(after) == listed(before)
        np.testing.assert_array_equal(after.scores, before.scores)
        assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}

    def test_scores_do_not_depend_on_the_rest_of_the_batch(self, stages):
        data, ranker = SPLIT.test.data, Ranker(stages["served"])
        alone = ranker.rank(data.with_histories(data.histories.take(np.array([7]))), 5)
        np.testing.assert_allclose(alone.scores[0], ranker.rank(data, 5).scores[7], atol=1e-4)

    @torch.inference_mode()
    def test_candidates_score_as_in_the_whole_catalogue(self, stages):
        model = stages["served"]
        histories = SPLIT.test.data.histories_in(model.users.vocabulary, model.items.vocabulary)
        candidates = torch.randint(len(model.items), (len(histories), 4))
        whole, some = model.scorer()(histories, None), model.scorer()(histories, candidates)
        torch.testing.assert_close(some, whole.gather(1, candidates), atol=1e-4, rtol=1e-4)

    def test_a_new_user_with_unknown_items_is_scored_from_the_rest(self, stages):
        data = dataset({"new": "r0i1 never-met r0i2", "newer": "r0i1 r0i2"})
        with_unknown, without = listed(Ranker(stages["served"]).rank(data, 5))
        assert len(with_unknown.split()) == 5
        assert with_unknown.split()[0] == without.split()[0]

    def test_growing_keeps_what_was_learned(self, stages):
        model, data = stages["served"], SPLIT.test.data
        more = model.items.vocabulary.extended(["new"])
        items = Entities(more, model.items.features.take(np.append(np.arange(len(more) - 1), -1)))
        grown = Ranker(model.grown(model.users, items), rules=ItemRules(frozenset(["new"])))
        assert listed(grown.rank(data, 3)) == listed(Ranker(model).rank(data, 3))

    def test_holdout_never_meets_the_test_events(self, stages):
        data, test = SPLIT.test.data, SPLIT.test
        held_out = np.arange(len(data.histories.items)) >= np.repeat(
            data.histories.offsets[:-1] + test.first, data.histories.lengths
        )
        items = np.where(held_out, 3, data.histories.items)
        other = leave_one_out(data.with_histories(replace(data.histories, items=items)), True)
        trained = train_stages(self.name, self.config(), other, Run())
        assert_same_weights(next(trained).model, stages["fit"])
        assert_same_weights(next(trained).model, stages["holdout"])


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

        run = Run(checkpoints=tmp_path, on_epoch=die_after_two)
        with pytest.raises(Killed):
            fit(self.name, config, SPLIT.validation, run)
        resumed = fit(self.name, config, SPLIT.validation, run)
        assert len(epochs) == 4
        assert_same_weights(resumed.model, fit(self.name, config, SPLIT.validation, Run()).model)

    def test_a_loss_that_is_not_finite_stops_the_training(self):
        with pytest.raises(NotFiniteError, match="learning_rate"):
            fit(self.name, self.config(learning_rate=1e30), SPLIT.validation, Run())

    def test_trains_where_no_user_has_two_events(self):
        split = leave_one_out(dataset({"ann": "a", "bob": "b"}), True)
        *_, served = train_stages(self.name, self.config(epochs=1), split, Run())
        popular = fit("popular", MODELS["popular"].config(), split.validation, Run()).model
        lists = Ranker(served.model, popular).rank(split.test.data, 3)
        assert listed(lists) == ["b", "a"]
        assert lists.from_fallback.tolist() == [self.name == "ssept"] * 2

    def test_runs_in_bfloat16(self):
        stage = fit(self.name, self.config(epochs=3, precision="bfloat16"), SPLIT.validation, Run())
        assert stage.curve[-1]["loss"] < stage.curve[0]["loss"]

    @pytest.mark.gpu
    def test_learns_on_cuda_and_scores_on_a_cpu(self, tmp_path):
        run = Run(device=torch.device("cuda"), checkpoints=tmp_path / "checkpoints")
        _, holdout, _ = train_stages(self.name, self.config(), SPLIT, run)
        save_model(self.name, holdout.model, tmp_path)
        metrics = Judge(SPLIT.test).lists(Ranker(load_model(tmp_path)))
        assert metrics["recall_at_10"] > self.least_recall

    @pytest.mark.gpu
    def test_a_step_does_not_wait_for_the_gpu(self, stages):
        model, device = stages["served"], torch.device("cuda")
        histories = SPLIT.test.data.histories_in(model.users.vocabulary, model.items.vocabulary)
        model = model.grown(model.users, model.items).to(device)
        _, batches = model.batches(histories, True)(np.random.default_rng(0))
        optimiser = Optimiser(model, model.config)
        torch.cuda.set_sync_debug_mode("error")
        try:
            with torch.autocast("cuda", torch.bfloat16):
                loss = model.loss(to_device(next(batches), device))
            loss.backward()
            optimiser.step(0.001)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert loss.isfinite()


SMALL_SSEPT = {"epochs": 8, "item_width": 24, "user_width": 8, "batch_events": 64}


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


class ClickContract(NetworkContract):
    least_recall = 0.7
    settings = {"epochs": 5, "batch_events": 128, "max_length": 8, "block": 4, "candidates": "all"}

    def test_tells_clicks_from_non_clicks(self):
        split = user_fraction(rings(), 0.3, True)
        model = fit(self.name, self.config(), split.validation, Run()).model
        assert Judge(split.test).labels(model)["auc"] > 0.9

    def test_every_part_gets_a_gradient(self, stages):
        model = stages["served"].grown(stages["served"].users, stages["served"].items)
        histories = SPLIT.test.data.histories_in(model.users.vocabulary, model.items.vocabulary)
        _, batches = model.batches(histories, True)(np.random.default_rng(0))
        model.loss(next(batches)).backward()
        assert [n for n, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


class TestPURS(ClickContract):
    name = "purs"


class TestDIN(ClickContract):
    name = "din"


class TestDeepFM(ClickContract):
    name = "deepfm"


class TestWideDeep(ClickContract):
    name, least_recall = "wide_deep", 0.6


class TestPNN(ClickContract):
    name = "pnn"


class TestDPP(ClickContract):
    name = "dpp"


class TestHOMLIN(ClickContract):
    name = "hom_lin"


class TestSPR(NetworkContract):
    name, least_recall = "spr", 0.7
    settings = {"epochs": 10, "batch_events": 128}


class TestAuralist(ModelContract):
    name, least_recall = "auralist", 0.6
    settings = {"topics": 8}


class TestBlendAlone(ModelContract):
    name, least_recall = "blend", 0.35
    settings = {}


class TestPopular(ModelContract):
    name, least_recall = "popular", 0.35
    settings = {"days": 30}


def test_every_model_has_a_contract():
    tested = {each.name for name, each in globals().items() if name.startswith("Test")}
    assert tested == set(MODELS)
