"""A night's three stages of training, each continuing the last on more of the log."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from models.base import ClickEstimator, CountingModel, Model, Network
from models.blend.fitting import fit_weights
from models.config import DataSize, ModelConfig
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import Vocabulary
from models.errors import ModelError
from models.evaluation.measure import Judge
from models.evaluation.splits import Split, Window
from models.lineup import ranker_for
from models.ranking import Ranker
from models.registry import FALLBACK, MODELS, model_class
from models.training.parallel import train_in_parallel
from models.training.trainer import Metrics, Run, Trainer

VALIDATION_USERS = 10_000
# Validation scores at most this many (user, item) pairs an epoch, but never under 500 users.
VALIDATION_SCORES = 200_000_000
CURVE_METRICS = ("ndcg_at_10", "auc", "unexpectedness_at_10")
CONTINUED_RATE_SHARE = 0.5
REHEARSED_SHARE, MIN_REHEARSED_USERS = 0.25, 100

# The `fit` stages of the models that a blend weighs.
Members = Mapping[str, Model[Any]]


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model[Any]
    curve: list[Metrics]
    epochs: int  # of the weights that were kept


class WarmStart(NamedTuple):
    """An earlier night's stage, which has seen nothing of tonight's validation window."""

    model: Model[Any]
    cutoff: int  # seconds since 1970
    settled_epochs: int  # of the last training from nothing


def train_stages(
    name: str,
    config: ModelConfig,
    split: Split,
    run: Run,
    members: Members | None = None,
    warm: WarmStart | None = None,
) -> Iterator[Stage]:
    """Yield `fit` (up to the validation), `holdout` (up to the test) and `served` (all)."""
    if warm:
        yield from _warm_stages(warm, split, run)
        return
    stage = fit(name, config, split.validation, run, members)
    settled_epochs, events = stage.epochs, split.validation.first.sum()
    yield stage
    for stage_name, data in (("holdout", split.test.before), ("served", split.test.data)):
        new_share, events = 1 - events / len(data.histories.items), len(data.histories.items)
        model, data = _grown(stage.model, data, run)
        settings = _continued(model, settled_epochs, new_share)
        stage = _train(stage_name, model, settings, data, run)
        yield stage


def _warm_stages(warm: WarmStart, split: Split, run: Run) -> Iterator[Stage]:
    validation, test = split.validation, split.test
    if validation.start_time is None or warm.cutoff > validation.start_time:
        raise ValueError("A warm start must not have trained on the validation window.")
    model = warm.model
    for name, data, since in (
        ("fit", validation.before, warm.cutoff),
        ("holdout", test.before, validation.start_time),
        ("served", test.data, test.start_time),
    ):
        model, data = _grown(model, data, run)
        is_new = data.histories.times >= since
        settings = _continued(model, warm.settled_epochs, is_new.mean())
        if name == "fit":  # a day or so is new to it, where the later stages get a window each
            settings = settings.model_copy(update={"epochs": math.ceil(settings.epochs / 4)})
        some = data.with_histories(_rehearsed(data.histories, is_new, [run.seed, since or 0]))
        measurable = name == "fit" and len(validation.rows)
        validate = validator(model, validation, run) if measurable else None
        yield _train(name, model, settings, some, run, validate)


def _rehearsed(histories: Histories, is_new: np.ndarray, seed: list[int]) -> Histories:
    """The users with a new event, and a sample of the others, who keep the model from drifting."""
    drawn = np.random.default_rng(np.abs(seed)).random(len(histories)) < REHEARSED_SHARE
    chosen = drawn | (histories.count(is_new) > 0)
    if chosen.sum() < MIN_REHEARSED_USERS:
        return histories
    return histories.take(np.flatnonzero(chosen))


def _grown(model: Model[Any], data: Dataset, run: Run) -> tuple[Model[Any], Dataset]:
    data = data.continuing(model.users, model.items)
    torch.manual_seed(run.seed)
    return model.grown(data.users, data.items), data


def _continued(model: Model[Any], settled_epochs: int, new_share: float) -> Any:
    settings = model.config
    if not isinstance(model, Network):
        return settings
    return settings.model_copy(
        update={
            "epochs": math.ceil(settled_epochs * max(settings.continue_share, new_share)),
            "learning_rate": settings.learning_rate * CONTINUED_RATE_SHARE,
            "schedule": "linear",
            "final_rate_share": 0.0,
        }
    )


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
    if run.processes > 1:
        progress = train_in_parallel(model, settings, run, stage, validate, data.histories)
    else:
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
