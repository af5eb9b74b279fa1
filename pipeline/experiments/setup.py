"""The experimental setup that `tune` and `study` share: a night's split, and its cache keys."""

from functools import cached_property
from typing import Any

from models.artifacts import load_model
from models.base import Model
from models.config import ModelConfig
from models.device import choose_device, prepare_process
from models.evaluation.splits import Split
from models.registry import MODELS
from models.training.trainer import TrainingOptions
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runs.results import SequencesResult
from pipeline.runtime.places import fetched
from pipeline.runtime.storage import Storage
from pipeline.scoring.training_data import load_split, snapshots_content
from pipeline.steps.train import Train


class Setup:
    def __init__(self, night: Night) -> None:
        self.night, self.config, self.storage = night, night.config, night.project.storage
        self.device = choose_device(self.config.device)
        prepare_process(self.config.thread_count)
        self.data = (
            night.result(SequencesResult).fingerprint,
            Train.version,
            snapshots_content(night.project),
            self.config.training.max_user_events,
            self.config.evaluation.model_dump(),
            self.config.publish.exclude_seen,
            str(self.device),
        )

    @cached_property
    def split(self) -> Split:
        return load_split(self.night)

    def settings_of(self, model: str) -> ModelConfig:
        """The model's settings in the config, or its defaults where the config has none."""
        return self.config.model_settings.get(model) or MODELS[model].config()

    def key(self, *parts: Any) -> str:
        """A digest of the data, the split, the version of `train`, and the parts."""
        return fingerprint(self.data, parts)

    def options(self, seed: int, **more: Any) -> TrainingOptions:
        exclude_seen = self.config.publish.exclude_seen
        return TrainingOptions(seed, self.device, exclude_seen, show_progress=True, **more)


def changed(settings: ModelConfig, changes: dict[str, Any]) -> ModelConfig:
    return settings.model_validate(settings.model_dump(exclude_unset=True) | changes)


def stored_model(storage: Storage, key: str) -> Model:
    with storage.scratch() as scratch:
        return load_model(fetched(storage.path(key), scratch))
