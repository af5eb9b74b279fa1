import numpy as np
import torch

from models.device import prepare_process
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import leave_one_out
from models.parallel import in_threads
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from tests.models.examples import rings


def test_parts_share_the_threads_and_give_the_lists_of_the_whole(models, monkeypatch):
    evaluator = Evaluator(leave_one_out(rings(), exclude_seen=True).validation)
    whole = evaluator.ranked(Recommender(models, Policy(5, True)), models)
    monkeypatch.setattr("models.evaluation.evaluator.USERS_A_PART", 50)
    prepare_process(2)
    try:
        assert in_threads(lambda n: (n, torch.get_num_threads()), range(2)) == [(0, 1), (1, 1)]
        assert torch.get_num_threads() == 2
        parts = evaluator.ranked(Recommender(models, Policy(5, True)), models)
    finally:
        prepare_process(1)
    np.testing.assert_equal(parts, whole)


def test_the_threads_record_no_gradients_where_the_caller_does_not():
    torch.set_num_threads(2)
    try:
        with torch.no_grad():
            assert in_threads(lambda _: torch.is_grad_enabled(), [1, 2]) == [False, False]
    finally:
        torch.set_num_threads(1)
