"""The project's MLflow experiment and registered models."""

import logging
from pathlib import Path
from typing import Any
from uuid import uuid4

import mlflow
from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models.model import ModelInfo
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.errors import NightrecError
from pipeline.project import Project
from pipeline.releases.entries import Release, Verdict
from pipeline.runtime.storage import replacing

CHAMPION, CHALLENGER = "champion", "challenger"
SQLITE = "sqlite:///"
EMBEDDED_DATABASE = "mlflow/mlflow.db"
REPORT_ARTIFACT = "report"


class Registry:
    def __init__(self, project: Project) -> None:
        self.config, self.locks = project.config, project.locks
        configured = self.config.mlflow.tracking_uri
        database = project.storage.path(EMBEDDED_DATABASE)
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
        with self.locks.hold("mlflow"):  # two processes that create one SQLite store race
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

    def uri_of(self, model: str, version: str) -> str:
        return f"models:/{self.name_of(model)}/{version}"

    def version_at(self, uri: str) -> tuple[str, str]:
        name, version = uri.removeprefix("models:/").split("/")
        return name.removeprefix(self.name_of("")), version

    def open_run(self, name: str, earlier_id: str | None = None) -> mlflow.ActiveRun:
        """A new run, or the earlier one again if it still exists."""
        mlflow.set_experiment(experiment_id=self.experiment_id)
        query = f"attributes.run_id = '{earlier_id}'"
        exists = earlier_id and self.client.search_runs([self.experiment_id], query)
        return mlflow.start_run(earlier_id if exists else None, run_name=name)

    def find_by_identity(self, model: str, identity: str) -> ModelVersion | None:
        """The version of these weights. Where there is none, delete what a kill left of it."""
        query = f"tags.identity = '{identity}'"
        for found in self.client.search_model_versions(
            f"name = '{self.name_of(model)}' and {query}"
        ):
            return self.find(model, str(found.version))
        for orphan in self.client.search_runs([self.experiment_id], query):
            self._delete_weights(orphan.info.run_id)
            self.client.delete_run(orphan.info.run_id)
        return None

    def create_version(self, model: str, logged: ModelInfo, tags: dict[str, str]) -> ModelVersion:
        with self.locks.hold("mlflow"):
            try:
                self.client.create_registered_model(self.name_of(model))
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            # The tags come with the version, so a crash cannot leave one that a rerun misses.
            return self.client.create_model_version(
                self.name_of(model), logged.model_uri, logged.run_id, tags, model_id=logged.model_id
            )

    def follow(
        self,
        champion: Release | None,
        challenger: Release | None,
        verdicts: dict[tuple[str, str], Verdict],
    ) -> None:
        """Set the aliases and verdict tags that differ from these."""
        versions = {(each.tags["model"], str(each.version)): each for each in self.versions()}
        for key in versions.keys() & verdicts.keys():
            tags = {"verdict": verdicts[key].outcome, "verdict_reason": verdicts[key].reason}
            for tag, value in tags.items() - versions[key].tags.items():
                self.client.set_model_version_tag(versions[key].name, key[1], tag, value)
        for alias, release in ((CHAMPION, champion), (CHALLENGER, challenger)):
            for model in {model for model, _ in versions} if release else ():
                if release and (model, version := release.versions.get(model, "")) in versions:
                    self.client.set_registered_model_alias(self.name_of(model), alias, version)
                else:
                    self.client.delete_registered_model_alias(self.name_of(model), alias)

    def find(self, model: str, reference: str) -> ModelVersion | None:
        """The version with this number or alias."""
        client = self.client
        get = client.get_model_version if reference.isdigit() else client.get_model_version_by_alias
        try:
            return get(self.name_of(model), reference)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None
            raise

    def versions(self) -> list[ModelVersion]:
        """All of this project's versions, oldest first within a model."""
        found = mlflow.search_model_versions(filter_string=f"name LIKE '{self.config.name}-%'")
        own = [each for each in found if each.name == self.name_of(each.tags.get("model", ""))]
        return sorted(own, key=lambda each: (each.name, int(each.version)))

    def fetch(self, model: str, version: str, scratch: Path) -> Path:
        """A version's bundle: in place where MLflow keeps it on disk, else in `scratch`."""
        root = self.client.get_model_version_download_uri(self.name_of(model), version)
        uri = f"{root}/artifacts/bundle"
        target = None if uri.startswith(("file:", "/")) else str(scratch / uuid4().hex)
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=target))

    def attach_report(self, model: str, version: str, report: Path) -> None:
        if found := self.find(model, version):
            # Tagged first, so that `erase` finds every copy.
            self.client.set_tag(str(found.run_id), "has_report", "yes")
            self.client.log_artifact(str(found.run_id), str(report), REPORT_ARTIFACT)

    def runs_with_reports(self) -> list[str]:
        runs: Any = mlflow.search_runs(
            [self.experiment_id], "tags.has_report = 'yes'", ViewType.ALL, output_format="list"
        )
        return [run.info.run_id for run in runs]

    def delete(self, version: ModelVersion) -> None:
        """Delete a version. Its weights go first, so that a killed prune finds it again."""
        self._delete_weights(str(version.run_id))
        self.client.delete_model_version(version.name, version.version)

    def _delete_weights(self, run_id: str) -> None:
        query = f"source_run_id = '{run_id}'"
        for logged in self.client.search_logged_models([self.experiment_id], query):
            get_artifact_repository(logged.artifact_location).delete_artifacts()
            self.client.delete_logged_model(logged.model_id)
