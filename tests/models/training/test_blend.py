from dataclasses import replace

import numpy as np
import pytest
import torch

from models.artifacts import load_model, save_model
from models.data.histories import SECONDS_PER_DAY
from models.evaluation.evaluator import Evaluator
from models.evaluation.most_bought import most_bought
from models.evaluation.splits import between_times, by_time, leave_one_out
from models.popular.config import PopularConfig
from models.ranking.config import BlendConfig
from models.training.blend import MIX_PRIOR, _choice
from models.training.evidence import Evidence, counted_evidence
from models.training.stages import fit, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import grocer, listed, rank, rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


def test_a_member_that_misleads_loses_weight(models):
    wrong = models["ssept"].grown(models["ssept"].users, models["ssept"].items)
    with torch.no_grad():
        wrong.transformer.norm.weight.neg_()
        wrong.transformer.norm.bias.neg_()
    members = {"ssept": wrong, "popular": models["popular"]}
    weights = fit(
        "blend", BlendConfig(), SPLIT.validation, TrainingOptions(), members
    ).model.settings()
    assert weights["weight.ssept"] < MIX_PRIOR[0] < models["blend"].settings()["weight.ssept"]


def test_weights_come_from_the_validation_and_last_through_the_stages(models):
    members = {name: model for name, model in models.items() if name != "blend"}
    for stage in train_stages("blend", BlendConfig(), SPLIT, TrainingOptions(), members):
        assert stage.model.settings() == models["blend"].settings()


def week_after(day, data):
    return between_times(data, day * SECONDS_PER_DAY, (day + 7) * SECONDS_PER_DAY, False)


@pytest.fixture(scope="module")
def night():
    """A blend's stages on a grocer's log, and the week that followed."""
    week, options = week_after(63, grocer()), TrainingOptions(exclude_seen=False)
    split = by_time(week.before, week.start_time, 7, 1, False)
    members = {"popular": fit("popular", PopularConfig(), split.validation, options).model}
    return list(train_stages("blend", BlendConfig(), split, options, members)), week


def test_it_beats_the_users_own_most_bought_and_says_by_what(night):
    (fitted, _, served), week = night
    evaluator = Evaluator(week)
    lists = rank(served.model, evaluator.past, 10, False).items_in(week.data.items.vocabulary)
    blend, own = (
        evaluator.per_user(each, False)["ndcg_at_10"].mean()
        for each in (lists, most_bought(evaluator, 10))
    )
    assert blend > 1.05 * own
    recall, worth = fitted.blend_trainer.recall, fitted.blend_trainer.worth
    assert 0.3 < recall["repeats"] < recall["all"] <= 1
    assert sum(worth.values()) == pytest.approx(1)
    assert worth["feature_taste"] == worth["ssept"] == 0  # this night has neither


def test_scores_are_chances_for_those_who_come_back_and_those_who_do_not(night):
    (_, holdout, _), week = night
    week = week_after(56, week.data)
    lists = rank(holdout.model, week.before, 10, False)
    items = lists.items_in(week.data.items.vocabulary)
    hits = week.truth.has(np.arange(len(items))[:, None], items).ravel()
    scores = lists.scores.ravel()
    for fifth in np.array_split(scores.argsort(), 5):
        assert hits[fifth].mean() == pytest.approx(scores[fifth].mean(), rel=0.25, abs=0.01)


def test_trees_are_stored_and_recounted_with_the_blend(night, tmp_path):
    (*_, served), week = night
    assert served.model.ranker.mix[1] > 0
    save_model("blend", served.model, tmp_path)
    loaded = load_model(tmp_path)
    lists = [
        listed(rank(each, week.before, 10, False))
        for each in (served.model, loaded, loaded.recounted(week.before))
    ]
    assert lists[0] == lists[1] == lists[2]


def test_no_feature_has_seen_its_window():
    data = grocer(60)
    later = data.histories.times >= 40 * SECONDS_PER_DAY
    other = replace(data.histories, items=np.where(later, 7, data.histories.items))
    config = BlendConfig(per_source=5)
    (one,), (two,) = (
        counted_evidence(config, week_after(40, each), 100)
        for each in (data, data.with_histories(other))
    )
    assert one.features.equal(two.features)
    assert not one.hits.equal(two.hits)


@pytest.mark.parametrize(
    ("noise", "shares"), [((0.1, 9), [1, 0]), ((9, 0.1), [0, 1]), ((1, 1), [0.5, 0.5])]
)
def test_validation_picks_the_linear_score_the_trees_or_their_mean(noise, shares):
    torch.manual_seed(0)
    hits = torch.eye(20, dtype=torch.bool).repeat(20, 1)
    scores = hits[..., None] + torch.randn(400, 20, 2) * torch.tensor(noise)
    assert (
        _choice([Evidence(scores, torch.ones_like(hits), hits, torch.ones(400))]).tolist() == shares
    )
