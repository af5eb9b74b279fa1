import numpy as np
import pytest

from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import leave_one_out
from models.popular.config import PopularConfig
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import dataset


def test_equal_scores_measure_at_chance():
    rng = np.random.default_rng(0)
    # The low ids, which also appear first, are the likely targets: neither order may leak.
    odds = np.linspace(2, 0.1, 1000) / np.linspace(2, 0.1, 1000).sum()
    histories = {
        f"u{user}": " ".join(f"i{n:04}" for n in [user % 1000, *rng.choice(1000, 3, p=odds)])
        for user in range(5000)
    }
    split = leave_one_out(dataset(histories), True)
    model = fit("popular", PopularConfig(), split.validation, TrainingOptions()).model
    model.scores.zero_()
    evaluator = Evaluator(split.test)
    long, short = (Recommender({"flat": model}, Policy(k, True)) for k in (100, 10))
    whole = evaluator.list_metrics(long, ["flat"], surprise=False)["flat"]
    assert whole["recall_at_100"] == pytest.approx(0.1, abs=0.02)
    sampled = evaluator.sampled_metrics(short, "flat", seed=0)
    assert sampled["sampled_recall_at_10"] == pytest.approx(0.1, abs=0.02)


def test_sampled_negatives_are_distinct_and_never_seen():
    data = dataset({"ann": "i0 i1 i2 i3"}, items=" ".join(f"i{n}" for n in range(150)))
    (negatives,) = Evaluator(leave_one_out(data, True).test)._negatives(seed=0)
    assert len(set(negatives) - {-1, 0, 1, 2, 3}) == 100
