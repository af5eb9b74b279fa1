"""The project's MLflow experiment and registered models."""

import logging
import shutil
import time
from importlib.metadata import version as installed_version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Metric, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.errors import NightrecError
from pipeline.files import replacing
from pipeline.fingerprints import PACKAGE_FOLDERS, code_version
from pipeline.night import Night
from pipeline.project import Project

CHAMPION, CHALLENGER = "champion", "challenger"
PYFUNC_CODE = Path(__file__).with_name("pyfunc.py")
# What loading a version needs, beside the copy of nightrec's code that it carries.
REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "torch")
SQLITE = "sqlite:///"
EMBEDDED_DATABASE = "mlflow/mlflow.db"


class Registry:
    def __init__(self, project: Project) -> None:
        self.config, self.lock = project.config, project.store.lock("mlflow")
        configured = self.config.mlflow.tracking_uri
        self.local_files = [] if configured else [EMBEDDED_DATABASE]
        database = self.config.home_path / EMBEDDED_DATABASE
        if configured:
            uri = with_secrets(configured, "mlflow.tracking_uri")
            if uri.startswith(SQLITE):  # like every path, relative to the config
                uri = f"{SQLITE}{self.config.resolve(uri.removeprefix(SQLITE))}"
        else:
            uri = f"{SQLITE}{database}"
        self.uri = uri
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        mlflow.set_tracking_uri(uri)
        mlflow.set_registry_uri(uri)
        with self.lock:  # two processes that create one SQLite store race
            if not configured and not database.exists():
                with replacing(database) as partial:  # a kill must not leave half of a schema
                    MlflowClient(f"{SQLITE}{partial}").search_experiments()
            try:
                self.client = MlflowClient(uri, uri)
                found = self.client.get_experiment_by_name(self.config.name)
            except MlflowException as error:
                problem = without_secrets(str(error))[:300]
                raise NightrecError(
                    f"MLflow does not answer: {problem}\nCheck mlflow.tracking_uri and the server."
                ) from None
            # A server chooses its own place for artifacts; a database would use ./mlruns.
            artifacts = database.with_name("artifacts").as_uri()
            place = None if self.config.mlflow.is_server else artifacts
            self.experiment_id: str = (
                found.experiment_id
                if found
                else self.client.create_experiment(self.config.name, place)
            )

    def name_of(self, model: str) -> str:
        return f"{self.config.name}-{model}"

    def open_run(self, name: str, earlier_id: str | None = None) -> mlflow.ActiveRun:
        """A new run, or the earlier one again if it still exists."""
        mlflow.set_experiment(experiment_id=self.experiment_id)
        query = f"attributes.run_id = '{earlier_id}'"
        exists = earlier_id and self.client.search_runs([self.experiment_id], query)
        return mlflow.start_run(earlier_id if exists else None, run_name=name)

    def register(
        self, night: Night, model: str, identity: str, bundle: Path, metrics: dict[str, float]
    ) -> str:
        """The version with this identity, which is made, with its run, unless it exists."""
        name = self.name_of(model)
        query = f"name = '{name}' and tags.identity = '{identity}'"
        for existing in self.client.search_model_versions(query):
            return str(existing.version)
        tags = {"date": str(night.date), "model": model, "code_version": code_version()}
        tags["identity"] = identity
        same_identity = f"tags.identity = '{identity}'"
        for orphan in self.client.search_runs([self.experiment_id], same_identity):
            self._delete_weights(orphan.info.run_id)  # of a killed attempt, or a pruned version
            self.client.delete_run(orphan.info.run_id)
        with self.open_run(f"{night.date} {model}") as run:
            mlflow.set_tags(tags)
            self._log_training(night, model, run.info.run_id)
            logged = mlflow.pyfunc.log_model(
                name=model,
                python_model=str(PYFUNC_CODE),
                artifacts={"bundle": str(bundle)},
                code_paths=[str(folder) for folder in PACKAGE_FOLDERS],
                pip_requirements=[_pinned(package) for package in REQUIREMENTS],
            )
            mlflow.log_metrics(metrics, model_id=logged.model_id)
        with self.lock:
            try:
                self.client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            # The tags come with the version, so a crash cannot leave one that a rerun misses.
            created = self.client.create_model_version(
                name, logged.model_uri, run.info.run_id, tags, model_id=logged.model_id
            )
        return str(created.version)

    def _log_training(self, night: Night, model: str, run_id: str) -> None:
        record = night.done("train", model)
        params: dict[str, Any] = record["settings"] | {
            "seed": self.config.seed,
            "device": record["device"],
            "start": record["lineage"].get("start", "cold"),
        }
        params |= {f"evaluation.{key}": value for key, value in self.config.evaluation}
        for step in ("validate", "clicks", "sequences"):
            params |= {f"table.{name}": v for name, v in night.done(step)["tables"].items()}
        now, curves = int(time.time() * 1000), []
        for stage, details in record["stages"].items():
            params |= {f"{stage}.cutoff": details["cutoff"], f"{stage}.epochs": details["epochs"]}
            for epoch, values in enumerate(details["curve"], start=1):
                for key, value in values.items():
                    part = stage if key in ("loss", "seconds") else "validation"
                    curves.append(Metric(f"{part}_{key}", value, now, epoch))
        mlflow.log_params(params)
        self.client.log_batch(run_id, curves)
        mlflow.log_dict(self.config.shareable(), "config.json")
        if record["notes"]:
            mlflow.set_tag("mlflow.note.content", "\n".join(record["notes"]))

    def crown(self, versions: dict[str, str], retired: set[str]) -> None:
        self.set_alias(CHAMPION, versions)
        for model in retired:
            for _ in self.client.search_registered_models(f"name = '{self.name_of(model)}'"):
                self.client.delete_registered_model_alias(self.name_of(model), CHAMPION)

    def set_alias(self, alias: str, versions: dict[str, str]) -> None:
        for model, version in versions.items():
            self.client.set_registered_model_alias(self.name_of(model), alias, version)

    def set_verdict(self, versions: dict[str, str], verdict: str, reason: str) -> None:
        for model, version in versions.items():
            for key, value in (("verdict", verdict), ("verdict_reason", reason)):
                self.client.set_model_version_tag(self.name_of(model), version, key, value)

    def find(self, model: str, reference: str) -> ModelVersion | None:
        """By number or by alias."""
        client = self.client
        get = client.get_model_version if reference.isdigit() else client.get_model_version_by_alias
        try:
            return get(self.name_of(model), reference)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None
            raise

    def versions(self) -> list[ModelVersion]:
        """All of this project's, oldest first within a model."""
        found = mlflow.search_model_versions(filter_string=f"name LIKE '{self.config.name}-%'")
        own = [each for each in found if each.name == self.name_of(each.tags.get("model", ""))]
        return sorted(own, key=lambda each: (each.name, int(each.version)))

    def fetch_bundle(self, model: str, version: str, folder: Path) -> Path:
        with TemporaryDirectory(dir=folder.parent) as scratch:
            uri = f"models:/{self.name_of(model)}/{version}"
            root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=scratch))
            return Path(shutil.move(root / "artifacts" / "bundle", folder))

    def attach_report(self, model: str, version: str, report: Path, folder: str) -> None:
        if found := self.find(model, version):
            # Tagged first, so that `erase` finds every copy.
            self.client.set_tag(str(found.run_id), "has_report", "yes")
            self.client.log_artifact(str(found.run_id), str(report), folder)

    def runs_with_reports(self) -> list[str]:
        runs: Any = mlflow.search_runs(
            [self.experiment_id], "tags.has_report = 'yes'", ViewType.ALL, output_format="list"
        )
        return [run.info.run_id for run in runs]

    def delete(self, version: ModelVersion) -> None:
        """With its weights. The version goes last, so that a killed prune finds it again."""
        self._delete_weights(str(version.run_id))
        self.client.delete_model_version(version.name, version.version)

    def _delete_weights(self, run_id: str) -> None:
        query = f"source_run_id = '{run_id}'"
        for logged in self.client.search_logged_models([self.experiment_id], query):
            get_artifact_repository(logged.artifact_location).delete_artifacts()
            self.client.delete_logged_model(logged.model_id)


def _pinned(package: str) -> str:
    # A local suffix such as +cpu names a build that no index serves.
    return f"{package}=={installed_version(package).partition('+')[0]}"
