import numpy as np
import pytest
import torch

from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import leave_one_out
from models.purs.config import PURSConfig
from models.ranking.config import supports_serendipity
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.ranking.serendipity import DITHER, dither, with_surprises
from tests.models.examples import all_candidates, blend_lists, rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


def test_the_dither_is_uniform_and_follows_the_user_not_the_batch(models):
    candidates = all_candidates(models["blend"], SPLIT.test.data)
    found = dither(candidates) / DITHER
    assert np.histogram(found, 4, (0, 1))[0] / found.numel() == pytest.approx([0.25] * 4, abs=0.02)
    alone = candidates._replace(
        histories=candidates.histories.take(np.array([7])), items=candidates.items[7:8]
    )
    assert dither(alone).equal(dither(candidates)[7:8])


def test_serendipity_raises_unexpectedness(models):
    plain, bold = (
        Evaluator(SPLIT.test).list_metrics(Recommender(models, policy), ["blend"])["blend"]
        for policy in (Policy(10, True), Policy(10, True, serendipity=5))
    )
    assert bold["unexpectedness_at_10"] > 1.05 * plain["unexpectedness_at_10"]
    assert bold["ndcg_at_10"] > 0.8 * plain["ndcg_at_10"]


def test_serendipity_is_ignored_without_unexpectedness(models):
    data, others = SPLIT.test.before, {n: m for n, m in models.items() if n != "purs"}
    plain, bold = Policy(10, True), Policy(10, True, serendipity=5)
    assert blend_lists(others, data, bold) == blend_lists(others, data, plain)
    assert not supports_serendipity({"purs": PURSConfig(unexpectedness=False)})


@pytest.mark.parametrize(("serendipity", "expected"), [(1, [0, 1]), (20, [0, 2]), (99, [2, 3])])
def test_the_last_position_gives_way_first_and_never_to_an_excluded_item(serendipity, expected):
    scores = torch.tensor([[0.6, 0.3, 0.06, 0.04, 1]]).log()
    mask, unexp = torch.tensor([[True] * 4 + [False]]), torch.tensor([[0, 0, 1, 1, 2.0]])
    new = with_surprises(scores, mask, serendipity * unexp, k=2)
    assert new[0, :4].argsort(descending=True)[:2].tolist() == expected
