"""What a search and a study start from: a night's split, and a name for all that shapes it."""

from functools import cached_property
from pathlib import Path
from typing import Any

from models.config import ModelConfig
from models.device import choose_device, prepare_process
from models.evaluation.splits import Split
from models.registry import MODELS
from models.training.trainer import TrainingOptions
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runs.results import Sequenced
from pipeline.scoring.training_data import load_split, snapshots_content
from pipeline.steps.train import Train


class Setting:
    def __init__(self, night: Night) -> None:
        self.night, self.config = night, night.config
        prepare_process(self.config.thread_count)
        self.data = (
            night.result(Sequenced).fingerprint,
            Train.version,
            snapshots_content(night.project),
            self.config.training.max_user_events,
            self.config.evaluation.model_dump(),
            self.config.publish.exclude_seen,
            str(choose_device(self.config.device)),
        )

    @cached_property
    def split(self) -> Split:
        return load_split(self.night)

    def settings_of(self, model: str) -> ModelConfig:
        """The config's, or the defaults for a model that it does not name."""
        return self.config.model_settings.get(model) or MODELS[model].config()

    def key(self, *parts: Any) -> str:
        """A digest of the data, the split, the version of `train`, and the parts."""
        return fingerprint(self.data, parts)

    def folder(self, name: str) -> Path:
        folder = self.night.project.storage.path(self.night.key(name))
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def options(self, seed: int, **more: Any) -> TrainingOptions:
        device, exclude_seen = choose_device(self.config.device), self.config.publish.exclude_seen
        return TrainingOptions(seed, device, exclude_seen, show_progress=True, **more)


def changed(settings: ModelConfig, changes: dict[str, Any]) -> ModelConfig:
    return settings.model_validate(settings.model_dump(exclude_unset=True) | changes)
