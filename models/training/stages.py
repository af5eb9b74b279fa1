"""A night's three stages of training, each continuing the last on more of the log."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import torch

from models.base import ClickEstimator, CountingModel, Model, Network
from models.config import DataSize, ModelConfig
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.errors import ModelError
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import Split, Window
from models.ranking.config import BlendConfig
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.registry import FALLBACK, MODELS, model_class
from models.training.blend import BlendTrainer
from models.training.trainer import Metrics, Trainer, TrainingOptions

VALIDATION_USERS = 10_000
# Validation scores at most this many (user, item) pairs an epoch, but never under 500 users.
VALIDATION_SCORES = 200_000_000
SURPRISE_USERS = 1000  # unexpectedness is dear, and only drawn as a curve
CURVE_METRICS = ("ndcg_at_10", "auc", "unexpectedness_at_10")
REPLAY_SHARE, MIN_REPLAY_USERS = 0.25, 100

BaseModels = Callable[[str], Mapping[str, Model]]  # by stage


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model
    curve: list[Metrics]
    epochs: int  # of the weights that were kept
    findings: dict[str, Any] = field(default_factory=dict)  # what else a night records of it


class WarmStart(NamedTuple):
    """An earlier night's stage, which has seen nothing of tonight's validation window."""

    model: Model
    cutoff: int  # a local time, like those of the histories
    settled_epochs: int  # of the last training from nothing


class Kept(NamedTuple):
    """An earlier night's stages, of which only the counts are made anew."""

    fit: Model
    holdout: Model
    served: Model


def train_stages(
    name: str,
    config: ModelConfig,
    split: Split,
    options: TrainingOptions,
    base: BaseModels = lambda stage: {},
    warm: WarmStart | Kept | None = None,
) -> Iterator[Stage]:
    """Yield `fit` (up to the validation), `holdout` (up to the test) and `served` (all).

    `base` gives a stage of the models that this one weighs.
    """
    if isinstance(warm, Kept):
        kept = warm._replace(served=warm.served.recounted(split.test.data, options.counter))
        yield from (Stage(stage, model, [], 0) for stage, model in kept._asdict().items())
    elif warm:
        yield from _warm_stages(warm, split, options)
    else:
        sized = _sized(config, split.validation, options)
        yield from _cold_stages(sized, name, split, options, base)


def fit(
    name: str,
    config: ModelConfig,
    validation: Window,
    options: TrainingOptions,
    base: Mapping[str, Model] | None = None,
) -> Stage:
    """Train from nothing on what precedes the validation window, and stop early on that window."""
    split = Split(validation, validation)  # only the later stages read the test window
    return next(train_stages(name, config, split, options, lambda stage: base or {}))


def _sized(config: ModelConfig, validation: Window, options: TrainingOptions) -> ModelConfig:
    if not validation.before.histories.clicked.any():
        raise ModelError(
            "There is no click to train on before the validation window.\n"
            "Check clicks.threshold, or lower evaluation.days."
        )
    return config.sized_for(size_of(validation)._replace(on_gpu=options.device.type == "cuda"))


@singledispatch
def _cold_stages(
    config: ModelConfig, name: str, split: Split, options: TrainingOptions, base: BaseModels
) -> Iterator[Stage]:
    """Of a model that learns from histories. Another kind registers its own, by its config."""
    data = split.validation.before.continuing()
    torch.manual_seed(options.seed)
    model = model_class(name)(config, data.users, data.items)
    yield (stage := _train("fit", model, config, data, options, split.validation))
    settled_epochs, events = stage.epochs, split.validation.first.sum()
    for stage_name, data in (("holdout", split.test.before), ("served", split.test.data)):
        new_share, events = 1 - events / len(data.histories.items), len(data.histories.items)
        model, data = _grown(stage.model, data, options)
        settings = _continued(stage_name, model, settled_epochs, new_share)
        yield (stage := _train(stage_name, model, settings, data, options))


@_cold_stages.register
def _ranker_stages(
    config: BlendConfig, name: str, split: Split, options: TrainingOptions, base: BaseModels
) -> Iterator[Stage]:
    """It keeps no stage, as the counts of each are large."""
    trainer = BlendTrainer(config, options.seed, options.counter)
    yield Stage("fit", trainer.fit(base("fit"), split.validation), [], 0, trainer.findings)
    yield Stage("holdout", holdout := trainer.recounted(split.test.before), [], 0)
    trainer.catch_up(holdout, base("holdout"), split.test)
    del holdout
    yield Stage("served", trainer.recounted(split.test.data), [], 0, trainer.findings)


def _warm_stages(warm: WarmStart, split: Split, options: TrainingOptions) -> Iterator[Stage]:
    validation, test = split.validation, split.test
    if validation.start_time is None or warm.cutoff > validation.start_time:
        raise ValueError("A warm start must not have trained on the validation window.")
    model = warm.model
    for name, data, since in (
        ("fit", validation.before, warm.cutoff),
        ("holdout", test.before, validation.start_time),
        ("served", test.data, test.start_time),
    ):
        model, data = _grown(model, data, options)
        is_new = data.histories.times >= since
        settings = _continued(name, model, warm.settled_epochs, is_new.mean())
        rows = _with_replay(data.histories, is_new, [options.seed, since or 0])
        window = validation if name == "fit" else None
        yield _train(name, model, settings, data, options, window, rows)


def _with_replay(histories: Histories, is_new: np.ndarray, seed: list[int]) -> np.ndarray | None:
    """The users with a new event, and a sample of the others, who keep the model from drifting."""
    drawn = np.random.default_rng(np.abs(seed)).random(len(histories)) < REPLAY_SHARE
    chosen = drawn | (histories.count(is_new) > 0)
    return np.flatnonzero(chosen) if chosen.sum() >= MIN_REPLAY_USERS else None


def _grown(model: Model, data: Dataset, options: TrainingOptions) -> tuple[Model, Dataset]:
    data = data.continuing(model.users, model.items)
    torch.manual_seed(options.seed)
    return model.grown(data.users, data.items), data


def _continued(stage: str, model: Model, settled_epochs: int, new_share: float) -> Any:
    if not isinstance(model, Network):
        return model.config
    epochs = math.ceil(settled_epochs * max(model.config.continue_share, new_share))
    if stage == "fit":  # about a day is new to a warm `fit`, where later stages get a window each
        return model.config.continued(math.ceil(epochs / 4))
    return model.config.catching_up(epochs)


def size_of(validation: Window) -> DataSize:
    past = validation.before.histories
    users, items = int((past.lengths > 0).sum()), int(np.count_nonzero(np.bincount(past.items)))
    return DataSize(users, items, max(int(past.clicked.sum()), 1), validation.horizon_days)


def _validation_users(model: Model) -> int:
    return min(VALIDATION_USERS, max(VALIDATION_SCORES // len(model.items), 500))


def _train(
    stage: str,
    model: Model,
    settings: Any,
    data: Dataset,
    options: TrainingOptions,
    window: Window | None = None,
    rows: np.ndarray | None = None,
) -> Stage:
    if isinstance(model, CountingModel):
        model.count(data.histories)
        return Stage(stage, model, [], 0)
    assert isinstance(model, Network)
    validate = validator(model, window, options) if window and len(window.rows) else None
    progress = Trainer(model, settings, options, stage, validate).train(data.histories, rows)
    return Stage(stage, model, progress.curve, progress.best_epoch)


def validator(model: Model, window: Window, options: TrainingOptions) -> Callable[[], Metrics]:
    popular = fit(FALLBACK, MODELS[FALLBACK].config(), window, options).model
    # Models train side by side, so the popular items stand in for another model's candidates.
    stand_ins = dict.fromkeys([FALLBACK, *model.config.retrieval(MODELS)], popular)
    evaluator = Evaluator(window, _validation_users(model))
    is_many = isinstance(model, ClickEstimator) and len(evaluator.truth) > 2 * SURPRISE_USERS
    few = Evaluator(window, SURPRISE_USERS) if is_many else evaluator

    def validate() -> Metrics:
        recommender = Recommender(stand_ins | {"validated": model}, Policy(10, window.exclude_seen))
        is_clicks = isinstance(model, ClickEstimator)
        metrics = few.list_metrics(recommender, ["validated"], is_clicks)["validated"]
        if few is not evaluator:
            metrics |= evaluator.list_metrics(recommender, ["validated"], False)["validated"]
        metrics |= evaluator.label_metrics(model)
        return {name: metrics[name] for name in CURVE_METRICS if name in metrics}

    return validate
