"""Train one model's three stages. A training that was killed resumes from its last epoch."""

import logging
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline.fingerprints import files_fingerprint
from pipeline.lists.training_data import load_catalogue, load_split, snapshots_content
from pipeline.night import Night, Record
from pipeline.registry.warm import base_release, plan_start
from pipeline.tables.declarations import ITEMS

log = logging.getLogger(__name__)


def trained_folder(night: Night, model: str) -> Path:
    return night.folder / "models" / model


def _members(night: Night, model: str) -> list[str]:
    settings = night.config.model_settings
    return settings[model].members(settings)


def inputs(night: Night, model: str) -> Any:
    config = night.config
    return (
        {name: night.done("train", name)["weights"] for name in _members(night, model)},
        night.done("sequences")["fingerprint"],
        config.model_settings[model].model_dump(exclude_unset=True),
        config.evaluation.model_dump(exclude={"k", "max_users"}),
        config.training.model_dump(),
        (config.publish.exclude_seen, config.seed, config.device, config.threads),
    )


def circumstances(night: Night) -> Any:
    return snapshots_content(night.project), base_release(night)


def run(night: Night, model: str) -> Record:
    from models.newcomers import with_newcomers
    from models.store import load_model, save_model
    from models.training.device import choose_device, prepare_process
    from models.training.stages import train_stages
    from models.training.trainer import Run

    config, folder = night.config, trained_folder(night, model)
    prepare_process(config.thread_count)
    checkpoints = night.folder / "checkpoints" / model
    if night.force:
        shutil.rmtree(checkpoints, ignore_errors=True)
    settings = Run(
        seed=config.seed,
        device=choose_device(config.device),
        exclude_seen=config.publish.exclude_seen,
        checkpoints=checkpoints / night.fingerprint("train", model) / night.circumstances("train"),
        processes=config.training.processes,
        scratch=night.project.store.staging,
        show_progress=True,
        on_epoch=_log_epoch,
    )
    split = load_split(night)
    for note in split.notes:
        log.warning(note)
    cutoffs = {
        "fit": split.validation.start_time,
        "holdout": split.test.start_time,
        "served": night.end_time,
    }
    shutil.rmtree(folder, ignore_errors=True)
    stages = {}
    members = {
        name: load_model(trained_folder(night, name) / "fit") for name in _members(night, model)
    }
    warm, lineage = plan_start(night, model, split)
    for stage in train_stages(model, config.model_settings[model], split, settings, members, warm):
        trained = stage.model
        if stage.name == "served" and (catalogue := load_catalogue(night.project, ITEMS)):
            trained = with_newcomers(trained, catalogue, config.training.max_new_items)
        save_model(model, trained, folder / stage.name)
        cutoff = cutoffs[stage.name]
        stages[stage.name] = {
            "cutoff": None if cutoff is None else datetime.fromtimestamp(cutoff, UTC).isoformat(),
            "epochs": stage.epochs,
            "curve": stage.curve,
        }
    shutil.rmtree(checkpoints, ignore_errors=True)
    return {
        "weights": files_fingerprint(path for path in folder.rglob("*") if path.is_file()),
        "settings": stage.model.settings(),
        "device": str(settings.device),
        "stages": stages,
        "lineage": {"settled_epochs": stages["fit"]["epochs"]} | lineage,
        "notes": split.notes,
        "files": [str(folder.relative_to(config.home_path))],
    }


def _log_epoch(stage: str, metrics: dict[str, float]) -> None:
    # A terminal has the progress bar; a task log gets a line an epoch.
    if not sys.stderr.isatty():
        log.info(
            "%s: %s", stage, ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        )
