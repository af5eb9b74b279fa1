"""The project's MLflow experiment and registered models."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import mlflow
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Run, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models.model import ModelInfo
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from pipeline.config.own_models import code_folder, import_also_from
from pipeline.config.secrets import without_secrets
from pipeline.config.sections import is_url
from pipeline.errors import DamageError, InputError, NightrecError
from pipeline.project import Project
from pipeline.releases.entries import DatedVersion, Release, Verdict
from pipeline.releases.experiment import ARTIFACTS, claim_experiment, experiments_with_artifacts
from pipeline.runtime.places import replacing

CHAMPION, CHALLENGER = "champion", "challenger"
SQLITE = "sqlite:///"
EMBEDDED_DATABASE = "mlflow/mlflow.db"
REPORT_ARTIFACT, BUNDLE = "report", "artifacts/bundle"
PARENT_TAG = "mlflow.parentRunId"
ON_DISK = ("file:", "/")
REBUILD_DATABASE = (
    "Restore it from a backup, or move the folder mlflow away: the next night then trains cold."
)
REBUILD_WEIGHTS = (
    "`nightrec run --date {date} --force` trains that night again. A later night replaces "
    "a damaged champion by itself, once `nightrec promote --unpin` has lifted any pin."
)


class Registry:
    def __init__(self, project: Project) -> None:
        self.project, self.config = project, project.config
        database = project.config.home_path / EMBEDDED_DATABASE
        if is_url(self.config.home) and not self.config.mlflow.is_server:
            raise InputError(
                "home is in an object store.\nSet mlflow.tracking_uri to a server's URL."
            )
        uri = self.config.mlflow.uri()
        is_embedded, is_relative = not uri, uri.startswith(SQLITE) and uri[len(SQLITE)] != "/"
        if is_embedded or uri.startswith(SQLITE):  # like every path, relative to the config
            uri = f"{SQLITE}{self.config.resolve(uri[len(SQLITE) :]) if uri else database}"
        self.uri = uri
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        mlflow.set_tracking_uri(uri)
        mlflow.set_registry_uri(uri)
        with project.locks.hold("mlflow"):  # two processes that create one SQLite store race
            if is_embedded and not database.exists():
                with replacing(database) as partial:  # a kill must not leave half of a schema
                    MlflowClient(f"{SQLITE}{partial}").search_experiments()
            try:
                if is_embedded:  # MLflow would retry a damaged database for minutes
                    with closing(sqlite3.connect(database)) as connection:
                        connection.execute("SELECT * FROM experiments").fetchall()
                self.client = MlflowClient(uri, uri)
                is_private = is_embedded or is_relative
                self.experiment_id = claim_experiment(project, self.client, uri, is_private)
            except sqlite3.DatabaseError as error:
                if isinstance(error, sqlite3.OperationalError) and "no such table" not in str(
                    error
                ):
                    raise
                raise DamageError(database, REBUILD_DATABASE) from None
            except MlflowException as error:
                problem = without_secrets(str(error))[:300]
                raise NightrecError(
                    f"MLflow does not answer: {problem}\nCheck mlflow.tracking_uri and the server."
                ) from None

    def name_of(self, model: str) -> str:
        return f"{self.config.name}-{model}"

    def open_run(self, name: str, earlier_id: str | None = None) -> mlflow.ActiveRun:
        """A new run, or the earlier one again if it still exists."""
        mlflow.set_experiment(experiment_id=self.experiment_id)
        return mlflow.start_run(earlier_id if self.has_run(earlier_id) else None, run_name=name)

    @contextmanager
    def past_run(self, name: str, seconds: float, tags: dict[str, str]) -> Iterator[str]:
        """Open a run for work that took so long and has ended. Yields its id."""
        now, parent = int(time.time() * 1000), mlflow.active_run()
        tags = tags | ({PARENT_TAG: parent.info.run_id} if parent else {})
        run = self.client.create_run(self.experiment_id, now - int(seconds * 1000), tags, name).info
        mlflow.set_experiment(experiment_id=self.experiment_id)
        with mlflow.start_run(run.run_id, nested=bool(parent)):
            yield run.run_id
        self.client.set_terminated(run.run_id, end_time=now)

    def runs_of_nights(self) -> dict[str, date]:
        """By id, the night of each run that `evaluate` has made."""
        query = "tags.identity != '' and tags.date != ''"
        runs: Any = mlflow.search_runs([self.experiment_id], query, output_format="list")
        return {each.info.run_id: date.fromisoformat(each.data.tags["date"]) for each in runs}

    def delete_run(self, run_id: str) -> None:
        """With its nested runs and files. A server only hides them, until its `mlflow gc`."""
        nested = self.client.search_runs([self.experiment_id], f"tags.`{PARENT_TAG}` = '{run_id}'")
        for run in [*nested, self.client.get_run(run_id)]:
            if (artifacts := _artifacts_of(run)).list_artifacts():
                artifacts.delete_artifacts()
            self.project.storage.delete(f"{ARTIFACTS[1:]}/{run.info.run_id}")
            self.client.delete_run(run.info.run_id)
            if not self.config.mlflow.is_server:
                # What `mlflow gc` calls. The command would also purge others' deleted experiments.
                self.client._tracking_client.store._hard_delete_run(run.info.run_id)

    def has_run(self, run_id: str | None) -> bool:
        """A user may have deleted it, and MLflow then refuses to change it."""
        query = f"attributes.run_id = '{run_id}'"
        return bool(run_id and self.client.search_runs([self.experiment_id], query))

    def find_by_identity(self, model: str, identity: str) -> ModelVersion | None:
        query = f"name = '{self.name_of(model)}' and tags.identity = '{identity}'"
        found = self.client.search_model_versions(query)
        return self.find(model, str(found[0].version)) if found else None

    def delete_orphans(self, identity: str) -> None:
        """Delete the runs that a killed registration, or a pruned version, has left."""
        for orphan in self.client.search_runs(
            [self.experiment_id], f"tags.identity = '{identity}'"
        ):
            self._delete_weights(orphan.info.run_id)
            self.client.delete_run(orphan.info.run_id)

    def create_version(self, model: str, logged: ModelInfo, tags: dict[str, str]) -> ModelVersion:
        with self.project.locks.hold("mlflow"):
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
        verdicts: dict[DatedVersion, Verdict],
    ) -> None:
        """Set the aliases and verdict tags that differ from these."""
        versions = {(v.tags["date"], v.tags["model"], str(v.version)): v for v in self.versions()}
        for key in versions.keys() & verdicts.keys():
            tags = {"verdict": verdicts[key].outcome, "verdict_reason": verdicts[key].reason}
            changed = tags.items() - versions[key].tags.items()
            # MLflow's comparison of versions shows no tags, but it does show the runs' names.
            if changed and self.has_run(run_id := str(versions[key].run_id)):
                self.client.update_run(run_id, name=f"{key[0]} {key[1]}: {verdicts[key].outcome}")
            for tag, value in changed:
                self.client.set_model_version_tag(versions[key].name, key[2], tag, value)
        for alias, release in ((CHAMPION, champion), (CHALLENGER, challenger)):
            held = versions.keys() & release.versions_not_in(None) if release else set()
            numbers = {model: number for _, model, number in held}
            for model in {model for _, model, _ in versions} if release else ():
                name = self.name_of(model)
                if model in numbers:
                    self.client.set_registered_model_alias(name, alias, numbers[model])
                else:
                    self.client.delete_registered_model_alias(name, alias)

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

    def has(self, release: Release) -> bool:
        """Whether the release's versions exist. In another registry their numbers mean others."""
        found = [self.find(*each) for each in release.versions.items()]
        return all(each and each.tags.get("date") == str(release.date) for each in found)

    def location(self, model: str, version: str) -> str:
        """The URI of a version's bundle."""
        root = self.client.get_model_version_download_uri(self.name_of(model), version)
        return f"{root}/{BUNDLE}"

    def registered_bundles(self) -> set[str]:
        return {self.location(each.tags["model"], str(each.version)) for each in self.versions()}

    def all_bundles(self) -> set[str]:
        """With those of killed registrations, of deleted versions and of former names."""
        logged = mlflow.search_logged_models([self.experiment_id], output_format="list")
        storage = self.project.storage
        under_home = storage.find(f"{ARTIFACTS[1:]}/models/*/artifacts/{BUNDLE}")
        return {
            *self.registered_bundles(),
            *(f"{each.artifact_location}/{BUNDLE}" for each in logged),
            *(storage.path(key).as_uri() for key in under_home),
        }

    def fetch(self, model: str, version: str, scratch: Path) -> Path:
        """A version's bundle, checked: in place if MLflow keeps it on disk, else in `scratch`."""
        from pipeline.scoring.bundle import MANIFEST, damaged_weights, read_manifest

        if (found := self.find(model, version)) is None:
            raise InputError(f"The registry no longer has {self.name_of(model)} version {version}.")
        bundle = on_this_disk(self.location(model, version), scratch)
        try:
            manifest = read_manifest(bundle)
            own = [bundle / m for m in manifest["trained"] if m not in manifest["dependencies"]]
            damaged = next(filter(None, map(damaged_weights, own)), None)
        except (FileNotFoundError, ValueError):
            damaged = bundle / MANIFEST
        if damaged:
            raise DamageError(damaged, REBUILD_WEIGHTS.format(date=found.tags["date"]))
        import_also_from(code_folder(self.config, manifest["trained"]))
        return bundle

    def is_intact(self, model: str, version: str) -> bool:
        """Whether a version's files are whole. A server's are downloaded to tell."""
        try:
            with TemporaryDirectory() as scratch:
                self.fetch(model, version, Path(scratch))
        except DamageError:
            return False
        return True

    def attach_report(self, model: str, version: str, report: Path) -> None:
        if found := self.find(model, version):
            # Tagged first, so that `erase` finds every copy.
            self.client.set_tag(str(found.run_id), "has_report", "yes")
            run = self.client.get_run(str(found.run_id))
            _artifacts_of(run).log_artifact(str(report), REPORT_ARTIFACT)

    def stores_of_reports(self) -> list[ArtifactRepository]:
        """The artifacts of each run that holds a report, also under a home's former names."""
        former = experiments_with_artifacts(self.client, self.project.storage.path("").as_uri())
        ids = list({self.experiment_id, *(each.experiment_id for each in former)})
        query = "tags.has_report = 'yes'"
        runs: Any = mlflow.search_runs(ids, query, ViewType.ALL, output_format="list")
        return [each for each in map(_artifacts_of, runs) if each.list_artifacts(REPORT_ARTIFACT)]

    def delete(self, version: ModelVersion) -> None:
        """Delete a version and its copies of reports; its run stays.

        The files go first, so that a killed prune finds the version again.
        """
        artifacts = _artifacts_of(self.client.get_run(str(version.run_id)))
        if artifacts.list_artifacts(REPORT_ARTIFACT):
            artifacts.delete_artifacts(REPORT_ARTIFACT)
        self._delete_weights(str(version.run_id))
        self.client.delete_model_version(version.name, version.version)

    def _delete_weights(self, run_id: str) -> None:
        query = f"source_run_id = '{run_id}'"
        for logged in self.client.search_logged_models([self.experiment_id], query):
            get_artifact_repository(logged.artifact_location).delete_artifacts()
            # Under `home`, that leaves an empty folder for each version.
            self.project.storage.delete(f"{ARTIFACTS[1:]}/models/{logged.model_id}")
            self.client.delete_logged_model(logged.model_id)


def on_this_disk(uri: str, scratch: Path) -> Path:
    """A folder of artifacts: in place if MLflow keeps it on disk, else a copy in `scratch`.

    Where the artifacts are missing, so is the folder.
    """
    if uri.startswith(ON_DISK):
        return Path(local_file_uri_to_path(uri))
    copy, is_there = scratch / uuid4().hex, get_artifact_repository(uri).list_artifacts()
    return Path(download_artifacts(uri, dst_path=str(copy))) if is_there else copy


def _artifacts_of(run: Run) -> ArtifactRepository:
    """MLflow's client remembers this place by the run's id, which a copy of a home shares."""
    return get_artifact_repository(run.info.artifact_uri)
