"""Register a trained model. Its weights move from the night's folder into its MLflow version."""

import shutil
from pathlib import Path
from typing import Any

import mlflow
from mlflow.models.model import ModelInfo
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from models.artifacts import FILES
from models.registry import dependencies
from pipeline.errors import DamageError
from pipeline.releases.portable import portable_code
from pipeline.releases.registry import ON_DISK, Registry
from pipeline.releases.run_details import log_training
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import code_version, fingerprint
from pipeline.runs.results import SequencesResult, TrainResult
from pipeline.runtime.places import fetched, listing
from pipeline.scoring.bundle import STAGES, damaged_weights, write_manifest, write_products
from pipeline.scoring.products import products_of, with_clicks
from pipeline.scoring.training_data import sequence_files

# In a model's folder under the night, once its weights have moved: the version that holds them.
MOVED_TO = "registered.json"


def trained_weights(night: Night, model: str, scratch: Path) -> Path:
    """The folder of a model's stages, as the night trained them."""
    if version := _moved_to(night, model):
        return Registry(night.project).fetch(model, version, scratch) / model
    return fetched(night.project.storage.path(night.key("models", model)), scratch)


def has_weights(night: Night, model: str) -> bool:
    if version := _moved_to(night, model):
        registry = Registry(night.project)
        # Every later step asks this, so a server's copy is not downloaded to check it.
        is_remote = not registry.location(model, version).startswith(ON_DISK)
        return is_remote or registry.is_intact(model, version)
    folder = night.project.storage.path(night.key("models", model))
    if isinstance(folder, Path):
        return not damaged_weights(folder)
    # An object is whole or absent.
    return listing(folder).keys() >= {f"{stage}/{name}" for stage in STAGES for name in FILES}


def _moved_to(night: Night, model: str) -> str | None:
    identity = night.project.storage.read_json(night.key("models", model, MOVED_TO)).get("identity")
    found = identity and Registry(night.project).find_by_identity(model, identity)
    return str(found.version) if found else None


def register(
    night: Night, model: str, weights: Path, versions: dict[str, str], metrics: dict[str, float]
) -> str:
    """The version of these weights, made unless it exists. `versions` has its dependencies."""
    registry, storage = Registry(night.project), night.project.storage
    manifest = _manifest(night, model, registry, versions)
    identity = fingerprint(manifest["date"], model, manifest["trained"], manifest["dependencies"])
    with storage.scratch() as scratch:
        found = registry.find_by_identity(model, identity)
        if found is None:
            registry.delete_orphans(identity)
            needs = " ".join(map("/".join, manifest["dependencies"].items()))
            tags = {"date": str(night.date), "model": model, "code_version": code_version()}
            tags |= {"identity": identity, "dependencies": needs}
            seconds = night.result(TrainResult, model).seconds
            with registry.past_run(f"{night.date} {model}", seconds, tags):
                log_training(night, model, registry, identity)
                logged = _log_model(model, _write_bundle(night, scratch, weights, manifest))
            found = registry.create_version(model, logged, tags)
        elif not _moved_to(night, model):  # trained again, to equal weights
            try:
                registry.fetch(model, str(found.version), scratch)
            except DamageError:
                repository = get_artifact_repository(registry.location(model, str(found.version)))
                repository.log_artifacts(str(_write_bundle(night, scratch, weights, manifest)))
    for key, value in metrics.items():
        registry.client.log_metric(str(found.run_id), key, value, model_id=found.model_id)
    mark_moved(night, model, identity)
    return str(found.version)


def mark_moved(night: Night, model: str, identity: str) -> None:
    """Replace the night's weights by the name of the version that holds them."""
    night.project.storage.write_json(night.key("models", model, MOVED_TO), {"identity": identity})
    for stage in STAGES:
        night.project.storage.delete(night.key("models", model, stage))


def _manifest(
    night: Night, model: str, registry: Registry, versions: dict[str, str]
) -> dict[str, Any]:
    config = night.config
    needed = dependencies(model, config.model_settings[model], config.model_settings)
    trained = {name: night.result(TrainResult, name) for name in needed}
    others, get = [name for name in needed if name != model], registry.client.get_model_version
    return {
        "model": model,
        "date": str(night.date),
        "content": night.result(SequencesResult).content,
        "timezone": config.timezone,
        "split": config.evaluation.split,
        "cutoffs": {stage: each["cutoff"] for stage, each in trained[model].stages.items()},
        "trained": {name: each.digest() for name, each in trained.items()},
        "dependencies": {name: versions[name] for name in others},
        # These hold the logged models' ids, which outlast a change of the project's name.
        "dependency_uris": {m: get(registry.name_of(m), versions[m]).source for m in others},
        "lineage": trained[model].lineage,
        "code_version": code_version(),
    } | config.publish.model_dump(include={"k", "exclude_seen", "serendipity"})


def _write_bundle(night: Night, scratch: Path, weights: Path, manifest: dict[str, Any]) -> Path:
    for stage in STAGES:
        shutil.copytree(weights / stage, scratch / "bundle" / manifest["model"] / stage)
    write_manifest(scratch / "bundle", manifest)
    products = with_clicks(products_of(night.project), sequence_files(night))
    write_products(scratch / "bundle", products)
    return scratch / "bundle"


def _log_model(model: str, bundle: Path) -> ModelInfo:
    code = portable_code(bundle.parent)
    return mlflow.pyfunc.log_model(name=model, artifacts={"bundle": str(bundle)}, **code)
