"""The model versions: their weights, their manifests, and the code that each one carries."""

from datetime import date
from pathlib import Path
from typing import Any

import mlflow
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from models.registry import BLEND
from pipeline.migration.distillation import distil
from pipeline.migration.lineage import restated
from pipeline.migration.weights import convert_stage, keep_and_convert
from pipeline.project import Project
from pipeline.releases.erased_users import follow_erasures
from pipeline.releases.portable import LOADER, copy_into, portable_code
from pipeline.releases.production import update_registry
from pipeline.releases.registration import mark_moved
from pipeline.releases.registry import BUNDLE, Registry
from pipeline.releases.stored_bundle import StoredBundle
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import files_fingerprint
from pipeline.runtime.places import fetched
from pipeline.scoring.bundle import FORMAT

CODE = "code"
RELEASED_LOADER = Path(__file__).with_name("released_loader.py")
FORMAT_1_PACKAGES = ("models", "pipeline")
# What the manifests of earlier formats leave unsaid. Format 1 held copies of its dependencies.
IMPLIED: dict[str, Any] = {
    "timezone": "UTC",
    "content": None,
    "dependencies": {},
    "dependency_uris": {},
}


def migrate(project: Project) -> bool:
    if not project.recorded_days():
        return True
    registry = Registry(project)
    with project.storage.scratch() as scratch:
        # The files beside the bundle, as MLflow writes them for a new version.
        mlflow.pyfunc.save_model(str(todays := scratch / "model"), **portable_code(scratch))
        (todays / "MLmodel").unlink()
        for location in sorted(registry.all_bundles()):
            _migrate_version(project, location, todays)
    _drop_registered_weights(project, registry)
    follow_erasures(project)  # earlier releases left erased users in the versions
    for version in (each for each in registry.versions() if each.tags["model"] == BLEND):
        distil(registry, version)
    update_registry(project)
    return True


def _migrate_version(project: Project, location: str, todays: Path) -> None:
    root = get_artifact_repository(location.removesuffix(f"/{BUNDLE}"))
    with project.storage.scratch() as scratch:
        bundle = StoredBundle(location, scratch)
        if bundle.manifest.get("format", FORMAT) < FORMAT:  # a damaged one stays so
            convert = _convert_blend if bundle.manifest["model"] == BLEND else _convert_model
            changes = convert(bundle, root, todays)
            lineage = restated(project, bundle.manifest["model"], bundle.manifest["lineage"])
            changes |= {"format": FORMAT, "lineage": lineage}
            bundle.manifest = IMPLIED | bundle.manifest | changes
            bundle.store_manifest()
    for left in (each.path for each in root.list_artifacts(CODE)):
        if Path(left).name in FORMAT_1_PACKAGES:
            root.delete_artifacts(left)


def _convert_model(bundle: StoredBundle, root: ArtifactRepository, todays: Path) -> dict[str, Any]:
    bundle.rewrite(convert_stage)
    if root.list_artifacts(CODE):
        root.delete_artifacts(CODE)
    root.log_artifacts(str(todays))
    return {}


def _convert_blend(bundle: StoredBundle, root: ArtifactRepository, todays: Path) -> dict[str, Any]:
    bundle.rewrite(keep_and_convert)
    changes = _keep_released_code(root, bundle.manifest["format"], todays, bundle.scratch)
    root.log_artifacts(str(todays))
    copy_into(_package_in(todays), RELEASED_LOADER, loader := bundle.scratch / LOADER.name)
    root.log_artifact(str(loader))
    return changes


def _keep_released_code(
    root: ArtifactRepository, old: int, todays: Path, scratch: Path
) -> dict[str, Any]:
    """Today's features are not an old blend's, so it predicts with the code that it came with.

    Returns what its manifest must say. With no `content`, a night always gives it counts anew.
    """
    (scratch / "old").mkdir()
    code = Path(root.download_artifacts(CODE, str(scratch / "old")))
    if old == 1:  # its packages had the names that today's have
        sources = [path for name in FORMAT_1_PACKAGES for path in (code / name).rglob("*.py")]
        package = f"nightrec_{files_fingerprint(sources)}"
        for source in sources:
            copy_into(package, source, copy := scratch / package / source.relative_to(code))
            copy.write_text(
                copy.read_text("utf-8").replace('"models.', f'"{package}.models.'), "utf-8"
            )
        root.log_artifacts(str(scratch / package), f"{CODE}/{package}")
        module = f"{package}.pipeline.lists.bundle"
    else:
        (package,) = {path.name for path in code.glob("nightrec_*")} - {_package_in(todays)}
        module = f"{package}.pipeline.scoring.bundle"
    return {"content": None, "released": {"format": old, "module": module}}


def _package_in(model: Path) -> str:
    return next((model / CODE).glob("nightrec_*")).name


def _drop_registered_weights(project: Project, registry: Registry) -> None:
    """Format 1 left a copy of a version's weights in its night's folder."""
    for version in registry.versions():
        night, model = (
            Night(project, date.fromisoformat(version.tags["date"])),
            version.tags["model"],
        )
        if not project.storage.find(key := night.key("models", model, "served")):
            continue
        with project.storage.scratch() as scratch:
            bundle = StoredBundle(registry.location(model, str(version.version)), scratch).folder
            folders = bundle / model / "served", fetched(project.storage.path(key), scratch)
            if len({files_fingerprint(folder.glob("*")) for folder in folders}) == 1:
                mark_moved(night, model, version.tags["identity"])
