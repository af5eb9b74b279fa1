"""One model's top-10 on its own, with no fallback, as the papers measure it."""

from models.base import Model
from models.data.dataset import Dataset
from models.evaluation.evaluator import Evaluator
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.ranking.top_k import Lists

NAME, POLICY = "model", Policy(10, exclude_seen=True)


def top_10(model: Model, data: Dataset) -> Lists:
    return Recommender({NAME: model}, POLICY).lists(data, [NAME])[NAME]


def paper_metrics(model: Model, evaluator: Evaluator) -> dict[str, float]:
    """Accuracy over the whole catalogue, and under the sampled protocol."""
    recommender = Recommender({NAME: model}, POLICY)
    metrics = evaluator.list_metrics(recommender, [NAME], surprise=False)[NAME]
    return metrics | evaluator.sampled_metrics(recommender, NAME, seed=0)
