"""A night's three stages of training, each continuing the last on more of the log."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from models.base import ClickEstimator, CountingModel, Model, Network
from models.blend.fitting import fit_weights
from models.config import DataSize, ModelConfig
from models.data.dataset import Dataset
from models.data.vocabulary import Vocabulary
from models.errors import ModelError
from models.evaluation.measure import Judge
from models.evaluation.splits import Split, Window
from models.lineup import ranker_for
from models.ranking import Ranker
from models.registry import FALLBACK, MODELS, model_class
from models.training.trainer import Metrics, Run, Trainer

VALIDATION_USERS = 10_000
# Validation scores at most this many (user, item) pairs an epoch, but never under 500 users.
VALIDATION_SCORES = 200_000_000
CURVE_METRICS = ("ndcg_at_10", "auc", "unexpectedness_at_10")
CONTINUED_RATE_SHARE = 0.5

# The `fit` stages of the models that a blend weighs.
Members = Mapping[str, Model[Any]]


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model[Any]
    curve: list[Metrics]
    epochs: int  # of the weights that were kept


def train_stages(
    name: str, config: ModelConfig, split: Split, run: Run, members: Members | None = None
) -> Iterator[Stage]:
    """Yield `fit` (up to the validation), `holdout` (up to the test) and `served` (all)."""
    stage = fit(name, config, split.validation, run, members)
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
                    "schedule": "linear",
                    "final_rate_share": 0.0,
                }
            )
        stage = _train(stage_name, model, settings, data, run)
        yield stage


def fit(
    name: str, config: ModelConfig, validation: Window, run: Run, members: Members | None = None
) -> Stage:
    """Train from nothing on what precedes the validation window, and stop early on that window."""
    data = validation.before.grown_from(Vocabulary(), Vocabulary())
    if not data.histories.clicked.any():
        raise ModelError(
            "There is no click to train on before the validation window.\n"
            "Check clicks.threshold, or lower evaluation.days."
        )
    config = config.sized_for(size_of(validation))
    torch.manual_seed(run.seed)
    model = model_class(name)(config, data.users, data.items)
    measurable = isinstance(model, Network) and len(validation.rows)
    validate = validator(model, validation, run) if measurable else None
    stage = _train("fit", model, config, data, run, validate)
    if members:
        ranker = ranker_for(name, {**members, name: model}, validation.exclude_seen)
        fit_weights(ranker, validation, _validation_users(model))
    return stage


def size_of(validation: Window) -> DataSize:
    past = validation.before.histories
    users, items = int((past.lengths > 0).sum()), len(np.unique(past.items))
    return DataSize(users, items, max(len(past.clicks.items), 1), validation.start_time is not None)


def _validation_users(model: Model[Any]) -> int:
    return min(VALIDATION_USERS, max(VALIDATION_SCORES // len(model.items), 500))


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


def validator(model: Model[Any], window: Window, run: Run) -> Callable[[], Metrics]:
    popular = fit(FALLBACK, MODELS[FALLBACK].config(), window, run).model
    # Models train side by side, so the popular items stand in for another model's shortlist.
    shortlist = tuple((popular, count) for count in model.config.shortlist(MODELS).values())
    ranker = Ranker(model, popular, shortlist, window.exclude_seen)
    judge = Judge(window, _validation_users(model))

    def validate() -> Metrics:
        metrics = judge.lists(ranker, surprise=isinstance(model, ClickEstimator))
        metrics |= judge.labels(model)
        return {name: metrics[name] for name in CURVE_METRICS if name in metrics}

    return validate
