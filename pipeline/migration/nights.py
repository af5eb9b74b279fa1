"""The steps' records, the weights that lie beside them, and the list of failures."""

import shutil
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from models.artifacts import FILES, damaged_file, load_model, save_model
from models.counts.files import COUNTS
from models.registry import BLEND
from pipeline.ingestion.meaning import MEANING
from pipeline.migration.lineage import first_meaning, restated
from pipeline.migration.weights import convert_stage
from pipeline.project import Project
from pipeline.releases.registration import MOVED_TO
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import files_fingerprint
from pipeline.runs.results import FORMAT, EvaluateResult
from pipeline.runtime.places import fetched, replacing
from pipeline.scoring.training_data import load_data, sequence_files


def migrate(project: Project) -> bool:
    storage = project.storage
    for key in storage.find("nights/*/*.json"):
        record, (night, _, name) = storage.read_json(key), key.rpartition("/")
        changes: dict[str, Any] = {}
        if "lineage" in record:
            model = name.removeprefix("train-").removesuffix(".json")
            changes["lineage"] = restated(project, model, record["lineage"])
            is_old = record["format"] == 1 or model == BLEND
            is_moved = storage.find(f"{night}/models/{model}/{MOVED_TO}")
            if is_old and not is_moved and storage.find(f"{night}/models/{model}/served/*"):
                day = date.fromisoformat(night.removeprefix("nights/"))
                changes["weights"] = _convert_weights(Night(project, day), model)
        if "fingerprint" in record and record["format"] == 1:
            changes |= {"format": FORMAT, "step_version": 0}
        if name == "validate.json" and not storage.read_json(f"{night}/{MEANING}").get("events"):
            storage.write_json(f"{night}/{MEANING}", {"events": first_meaning(project.config)})
        if record | changes != record:
            storage.write_json(key, record | changes)
    # Format 1 gave a failure no time, and its `run` cleared none that it had made good.
    for key in storage.find("failures/*.json"):
        if "at" not in storage.read_json(key):
            storage.delete(key)
    return True


def _convert_weights(night: Night, model: str) -> str:
    """Convert a model's stages in a night's folder, and return their new digest."""
    storage, key = night.project.storage, night.key("models", model)
    for leftover in storage.find(f"{key}/*/.*.partial"):
        storage.delete(leftover)
    for rewriter in (convert_stage, partial(_give_counts, night)):
        with storage.scratch() as scratch:
            for stage in sorted(fetched(storage.path(key), scratch).glob("*/")):
                for name in rewriter(stage, new := Path(scratch, "new", stage.name)):
                    with replacing(storage.path(key) / stage.name / name) as file:
                        shutil.copyfile(new / name, file)
    with storage.scratch() as scratch:
        return files_fingerprint(fetched(storage.path(key), scratch).glob("*/*"))


def _give_counts(night: Night, stage: Path, target: Path) -> list[str]:
    """A blend that has yet to be registered needs its night's counts."""
    if stage.name != "served" or night.find(EvaluateResult) or damaged_file(stage):
        return []
    if not (
        (model := load_model(stage)).lacks_counts and (sequences := sequence_files(night)).paths
    ):
        return []
    save_model(BLEND, model.recounted(load_data(night.project, sequences)), target)
    return [COUNTS, *reversed(FILES)]
