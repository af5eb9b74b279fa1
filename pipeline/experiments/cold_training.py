"""Train a night's models from nothing, for a backtest or a preview. No version is registered."""

import logging
from functools import partial

from models.artifacts import save_model
from models.base import Model
from models.data.dataset import Dataset
from models.device import choose_device
from models.training.stages import train_stages
from models.training.trainer import TrainingOptions
from pipeline.config.own_models import own_model_digest
from pipeline.experiments.setup import stored_model
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.runtime.places import Mirror
from pipeline.runtime.storage import Storage
from pipeline.scoring.training_data import for_training, snapshots_content, split_of, with_catalogue
from pipeline.steps.sequences import Sequences
from pipeline.steps.train import Train

log = logging.getLogger(__name__)

DONE = "training.json"


def training_keys(night: Night, content: str) -> dict[str, str]:
    """By model, the folder of its stages. Its name changes with all that the training reads."""
    config, keys = night.config, dict[str, str]()
    snapshots = snapshots_content(night.project)
    data = content, Sequences.version, config.clicks, config.timezone, snapshots
    for step in Train.instances(config):
        name, base_keys = step.model, {each: keys[each] for each in step.needs_models(config)}
        digest = fingerprint(
            data, step.version, step.inputs(night), base_keys, own_model_digest(config, name)
        )
        keys[name] = night.key("backtest", f"{name}-{digest}")
    return keys


def train_cold(night: Night, past: Dataset, content: str) -> dict[str, str]:
    """Returns the `training_keys`. What is stored under one of them is not trained again."""
    project, config, storage = night.project, night.config, night.project.storage
    split = split_of(night, for_training(project, past, night.date))
    keys = training_keys(night, content)
    for name, key in keys.items():
        with project.locks.hold(f"{night.date}-backtest"), storage.scratch() as scratch:
            if storage.read_json(f"{key}/{DONE}"):
                continue
            log.info("backtest %s: train %s", night.date, name)
            folder = Mirror(storage.path(key), scratch)
            options = TrainingOptions(
                config.seed,
                choose_device(config.device),
                config.publish.exclude_seen,
                checkpoints=folder.path / "checkpoints",
                on_checkpoint=folder.push,
                show_progress=True,
            )
            base_keys = {each: keys[each] for each in Train(name).needs_models(config)}
            settings, base = config.model_settings[name], partial(stage_of, storage, base_keys)
            fit, holdout, served = train_stages(name, settings, split, options, base)
            for stage in (fit, holdout):
                save_model(name, stage.model.with_counts(None), folder.path / stage.name)
            save_model(name, with_catalogue(project, served.model), folder.path / "served")
            folder.push()
            storage.write_json(f"{key}/{DONE}", {"format": 1, "curve": fit.curve})
            storage.delete(f"{key}/checkpoints")
    return keys


def stage_of(storage: Storage, keys: dict[str, str], stage: str) -> dict[str, Model]:
    return {name: stored_model(storage, f"{key}/{stage}") for name, key in keys.items()}
