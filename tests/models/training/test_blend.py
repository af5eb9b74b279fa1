from dataclasses import replace

import numpy as np
import pytest
import torch

from models.artifacts import load_model, save_model
from models.base import Model
from models.config import ModelConfig
from models.data.dataset import Dataset
from models.data.features import encode_features
from models.data.histories import SECONDS_PER_DAY
from models.evaluation.evaluator import Evaluator
from models.evaluation.most_bought import most_bought
from models.evaluation.splits import between_times, by_time, leave_one_out
from models.ranking.blend import Blend
from models.ranking.config import BlendConfig
from models.ranking.stored import Weights
from models.training.examples import ExampleMaker, Examples, item_effects
from models.training.stages import fit, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import dataset, explorers, grocer, listed, rank, rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


class Oracle(Model):
    """Knows what each user clicks in a window, and gives those items one score."""

    def __init__(self, window, score):
        super().__init__(ModelConfig(), window.data.users, window.data.items)
        self.register_buffer("table", torch.zeros(len(self.users), len(self.items)))
        self.table[window.truth.rows, window.truth.items] = score

    def scorer(self):
        def score(histories, items):
            scores = self.table[histories.users]
            return scores if items is None else scores.gather(1, items)

        return score


def test_a_base_model_that_helps_is_kept_and_one_that_misleads_or_adds_nothing_is_left_out():
    window = leave_one_out(explorers(100), True).validation
    scores = {"helps": 1, "misleads": -1, "silent": 0}
    for name, score in scores.items():
        base = {name: Oracle(window, score)}
        blend = fit("blend", BlendConfig(), window, TrainingOptions(), base).model
        assert (
            list(blend.base_weights) == list(blend.retrieval(base, False)) == [name] * (score > 0)
        )


def test_a_blend_that_leaves_its_base_model_out_is_the_blend_without_it():
    split, config = by_time(grocer(), 63 * SECONDS_PER_DAY, 7, 1, False), BlendConfig(windows=1)
    windows = {"fit": split.validation, "holdout": split.test}
    options = TrainingOptions(exclude_seen=False)
    one, other = (
        list(train_stages("blend", config, split, options, base))[-1].model
        for base in (lambda stage: {"misleads": Oracle(windows[stage], -1)}, lambda stage: {})
    )
    for part in ("ranker", "calibration"):
        torch.testing.assert_close(*(getattr(each, part).state_dict() for each in (one, other)))


def test_without_a_calendar_the_validations_weights_last_through_the_stages(models):
    stages = train_stages("blend", BlendConfig(), SPLIT, TrainingOptions(), lambda _: models)
    first, *later = (stage.model.settings() for stage in stages)
    assert later == [first, first]


def week_after(day, data):
    return between_times(data, day * SECONDS_PER_DAY, (day + 7) * SECONDS_PER_DAY, False)


@pytest.fixture(scope="module")
def night():
    """A blend's stages on a grocer's log, and the week that followed."""
    week, options = week_after(63, grocer()), TrainingOptions(exclude_seen=False)
    split = by_time(week.before, week.start_time, 7, 1, False)
    return list(train_stages("blend", BlendConfig(), split, options)), week


def test_it_beats_the_users_own_most_bought_and_says_by_what(night):
    (fitted, _, served), week = night
    evaluator = Evaluator(week)
    lists = rank(served.model, evaluator.past, 10, False).items_in(week.data.items.vocabulary)
    blend, own = (
        evaluator.per_user(each, False)["ndcg_at_10"].mean()
        for each in (lists, most_bought(evaluator, 10))
    )
    assert blend > 1.05 * own
    recall, importance = fitted.findings["recall"], fitted.findings["importance"]
    assert 0.3 < recall["repeats"] < recall["all"] <= 1
    assert sum(importance.values()) == pytest.approx(1)
    assert not {"content", "ssept"} & importance.keys()  # this night has neither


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
    assert served.model.ranker.trees.is_grown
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
    blend = Blend(BlendConfig(per_source=5))
    windows = (week_after(40, each) for each in (data, data.with_histories(other)))
    one, two = (
        next(ExampleMaker(blend.recounted(w.before), {}, w)(w.rows)).examples for w in windows
    )
    assert one.features.equal(two.features)
    assert not one.hits.equal(two.hits)


def test_an_item_effect_explains_a_promotion_but_not_a_single_hit():
    cells, hits = torch.arange(50).repeat(400, 1), torch.zeros(400, 50, dtype=torch.bool)
    cells[0, 1], hits[0, 1], hits[1:, 0] = 99, True, True
    examples = Examples(
        torch.zeros(400, 50, 1), torch.ones_like(hits), hits, torch.ones(400), cells
    )
    (effects,) = item_effects([examples], Weights({"feature": 0}))
    assert effects[0, :2].tolist() == pytest.approx(np.log([409 / 18, 11 / 10.02]), rel=1e-4)


def test_the_columns_of_the_user_file_reach_the_ranker():
    """Everyone's past is one item, so only their town says what they take next."""
    towns = [n % 8 for n in range(400)]
    weeks = [n // 8 % 5 for n in range(400)]
    data = dataset({f"u{n}": f"welcome local{town}" for n, town in enumerate(towns)})
    times = np.array([[0, 7 * week + 1] for week in weeks]).ravel() * SECONDS_PER_DAY
    features = encode_features({"town": [f"t{town}" for town in towns]}, 400)
    users, histories = replace(data.users, features=features), replace(data.histories, times=times)
    window = by_time(Dataset(users, data.items, histories), 35 * SECONDS_PER_DAY, 7, 1, True).test
    blend = fit("blend", BlendConfig(), window, TrainingOptions()).model
    lists = listed(rank(blend, window.before.take(window.rows), 1))
    assert lists == [f"local{towns[row]}" for row in window.rows]
