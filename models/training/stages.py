"""A night's three stages of training, each continuing the last on more of the log."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from models.base import ClickEstimator, CountingModel, Model, Network
from models.config import DataSize, ModelConfig
from models.data.dataset import Dataset
from models.data.vocabulary import Vocabulary
from models.errors import ModelError
from models.evaluation.measure import Judge
from models.evaluation.splits import Split, Window
from models.ranking import Ranker
from models.registry import FALLBACK, MODELS, model_class
from models.training.trainer import Metrics, Run, Trainer

VALIDATION_USERS = 10_000
# Validation scores at most this many (user, item) pairs an epoch, but never under 500 users.
VALIDATION_SCORES = 200_000_000
CURVE_METRICS = ("ndcg_at_10", "auc", "unexpectedness_at_10")
CONTINUED_RATE_SHARE = 0.5


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model[Any]
    curve: list[Metrics]
    epochs: int  # of the weights that were kept


def train_stages(name: str, config: ModelConfig, split: Split, run: Run) -> Iterator[Stage]:
    """Yield `fit` (up to the validation), `holdout` (up to the test) and `served` (all)."""
    stage = fit(name, config, split.validation, run)
    settled_epochs, events = stage.epochs, split.validation.first.sum()
    yield stage
    for stage_name, data in (("holdout", split.test.before), ("served", split.test.data)):
        previous = stage.model
        data = data.grown_from(previous.users.vocabulary, previous.items.vocabulary)
        torch.manual_seed(run.seed)
        model = previous.grown(data.users, data.items)
        settings = model.config
        new_share, events = 1 - events / len(data.histories.items), len(data.histories.items)
        if isinstance(model, Network):
            settings = settings.model_copy(
                update={
                    "epochs": math.ceil(settled_epochs * max(settings.continue_share, new_share)),
                    "learning_rate": settings.learning_rate * CONTINUED_RATE_SHARE,
                    "final_rate_share": 0.0,
                }
            )
        stage = _train(stage_name, model, settings, data, run)
        yield stage


def fit(name: str, config: ModelConfig, validation: Window, run: Run) -> Stage:
    """Train from nothing on what precedes the validation window, and stop early on that window."""
    data = validation.before.grown_from(Vocabulary(), Vocabulary())
    clicks = len(data.histories.clicks.items)
    if not clicks:
        raise ModelError(
            "There is no click to train on before the validation window.\n"
            "Check clicks.threshold, or lower evaluation.days."
        )
    size = DataSize(len(data.users), len(data.items), clicks, validation.start_time is not None)
    config = config.sized_for(size)
    torch.manual_seed(run.seed)
    model = model_class(name)(config, data.users, data.items)
    measurable = isinstance(model, Network) and len(validation.rows)
    validate = _validator(model, validation, run) if measurable else None
    return _train("fit", model, config, data, run, validate)


def _train(
    stage: str,
    model: Model[Any],
    settings: Any,
    data: Dataset,
    run: Run,
    validate: Callable[[], Metrics] | None = None,
) -> Stage:
    if isinstance(model, CountingModel):
        model.count(data.histories)
        return Stage(stage, model, [], 0)
    assert isinstance(model, Network)
    progress = Trainer(model, settings, run, stage, validate).train(data.histories)
    return Stage(stage, model, progress.curve, progress.best_epoch)


def _validator(model: Model[Any], window: Window, run: Run) -> Callable[[], Metrics]:
    popular = fit(FALLBACK, MODELS[FALLBACK].config(), window, run).model
    # Models train side by side, so the popular items stand in for another model's shortlist.
    shortlist = model.config.shortlist()
    ranker = Ranker(model, popular, shortlist and (popular, shortlist[1]), window.exclude_seen)
    users = min(VALIDATION_USERS, max(VALIDATION_SCORES // len(model.items), 500))
    judge = Judge(window, users)

    def validate() -> Metrics:
        metrics = judge.lists(ranker, surprise=isinstance(model, ClickEstimator))
        metrics |= judge.labels(model)
        return {name: metrics[name] for name in CURVE_METRICS if name in metrics}

    return validate
