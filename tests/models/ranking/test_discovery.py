import numpy as np
import pytest
import torch

from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import by_time, leave_one_out
from models.purs.config import PURSConfig
from models.ranking.config import supports_discovery
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, Policy
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import SMALL_CTR, blend_lists, explorers, rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


@pytest.fixture(scope="module")
def explored():
    window, models = by_time(explorers(), 42 * 86_400, 7, 50, True).validation, {}
    for name, given in {"purs": SMALL_CTR, "popular": {}, "blend": {"windows": 1}}.items():
        models[name] = fit(
            name, MODELS[name].config(**given), window, TrainingOptions(), models
        ).model
    return models, window


def test_discovery_buys_far_hits_and_keeps_the_likeliest_first(explored):
    models, window = explored
    plain, bold = (Recommender(models, Policy(10, True, discovery=each)) for each in (0, 2))
    before, after = (Evaluator(window).list_metrics(e, ["blend"])["blend"] for e in (plain, bold))
    assert after["far_hits_at_10"] > 1.05 * before["far_hits_at_10"]
    assert after["unexpectedness_at_10"] > 1.1 * before["unexpectedness_at_10"]
    scores = bold.lists(Evaluator(window).past, ["blend"])["blend"].scores
    assert (np.diff(scores) <= 0).all()


@torch.inference_mode()
def test_the_factor_learns_who_takes_far_items(explored):
    purs, data = explored[0]["purs"], explored[1].before
    histories = data.histories_in(purs.users, purs.items)
    factors = purs.surprise.factor(histories.clicks).numpy()
    roams = np.char.startswith(data.users.vocabulary.ids, "roamer")
    assert factors[roams].mean() > factors[~roams].mean() + 0.1


def test_discovery_works_with_the_papers_term_too(models):
    evaluator, bold = Evaluator(SPLIT.test), {"bold": Policy(3, True, discovery=10)}
    recommender, past = Recommender(models, Policy(3, True), bold), evaluator.past
    found = recommender.all_lists(past, {"ssept": [MAIN, "bold"]})["ssept"]
    plain, bold = (
        evaluator.per_user(lists.items_in(past.items.vocabulary), True)["unexpectedness_at_3"]
        for lists in found.values()
    )
    assert bold.mean() > 1.05 * plain.mean()


def test_discovery_is_ignored_without_unexpectedness(models):
    data, others = SPLIT.test.before, {n: m for n, m in models.items() if n != "purs"}
    plain, bold = Policy(10, True), Policy(10, True, discovery=5)
    assert blend_lists(others, data, bold) == blend_lists(others, data, plain)
    assert not supports_discovery({"purs": PURSConfig(unexpectedness=False)})
