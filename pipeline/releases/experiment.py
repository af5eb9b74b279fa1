"""A home's own MLflow experiment, which follows it through a move, a copy or a new `name`."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlparse
from uuid import uuid4

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Experiment

from models.registry import MODELS
from pipeline.config.sections import is_url
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.runtime.places import Place, Url

IDENTITY = "identity.json"
ARTIFACTS = "/mlflow/artifacts"
ID_TAG, HOME_TAG = "nightrec.home_id", "nightrec.home"
# Where MLflow's database holds absolute paths. Its API cannot change them.
LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def claim_experiment(project: Project, client: MlflowClient, uri: str, is_private: bool) -> str:
    """Find or create the experiment, and return its id. Call under the `mlflow` lock.

    A private database is one that a copy of the project takes along.
    """
    name, here = project.config.name, project.storage.path("").as_uri()
    home_id = project.storage.read_json(IDENTITY).get("id") or _new_identity(project)
    found = next(
        iter(client.search_experiments(filter_string=f"tags.`{ID_TAG}` = '{home_id}'")), None
    )
    if found and found.name != name and not is_private and _other_home(found, here):
        found, home_id = None, _new_identity(project)  # a copy with a name of its own starts anew
    found = found or client.get_experiment_by_name(name)
    if not found and is_private:  # a home without its identity, under a new name
        found = next(iter(experiments_with_artifacts(client)), None)
    tags = {ID_TAG: home_id, HOME_TAG: here}
    if not found:
        # A server chooses its own place for artifacts; a database would use ./mlruns.
        place = None if project.config.mlflow.is_server else here + ARTIFACTS
        return client.create_experiment(name, place, tags)
    if not is_private and (other := _other_home(found, here)):
        raise InputError(
            f'The MLflow experiment "{name}" belongs to the home at {other}, and this one would '
            "change its versions.\nSet another name here, or remove that home if it has moved."
        )
    if not project.config.mlflow.is_server and found.artifact_location.endswith(ARTIFACTS):
        _relocate(uri, found.artifact_location, here + ARTIFACTS)
    for key, value in tags.items() - found.tags.items():
        client.set_experiment_tag(found.experiment_id, key, value)
    if found.name != name:
        _rename(client, found, name, project.config.model_settings)
    return found.experiment_id


def runs_page(experiment_id: str) -> str:
    """Without `workflowType`, a new browser gets MLflow's pages on traces, whatever the tags."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def experiments_with_artifacts(client: MlflowClient, home: str = "") -> list[Experiment]:
    """The experiments that keep their artifacts under a home, the newest first."""
    return [
        e for e in client.search_experiments() if e.artifact_location.endswith(home + ARTIFACTS)
    ]


def _new_identity(project: Project) -> str:
    project.storage.write_json(IDENTITY, identity := {"id": uuid4().hex})
    return identity["id"]


def _other_home(experiment: Experiment, here: str) -> Place | None:
    """The home that last used the experiment, if that is another one and still there."""
    recorded = experiment.tags.get(HOME_TAG) or experiment.artifact_location.removesuffix(ARTIFACTS)
    if is_url(recorded) or is_url(here):
        place = (
            Url.parse(unquote(recorded))
            if is_url(recorded)
            else Path(unquote(urlparse(recorded).path))
        )
        return place if recorded != here and (place / "tables").exists() else None
    other, own = (Path(unquote(urlparse(uri).path)) for uri in (recorded, here))
    return other if (other / "tables").exists() and not other.samefile(own) else None


def _relocate(uri: str, old: str, new: str) -> None:
    if old == new:
        return
    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).begin() as database:
        for table, column in LOCATIONS.items():
            statement = f"UPDATE {table} SET {column} = replace({column}, :old, :new)"
            database.execute(sqlalchemy.text(statement), {"old": old, "new": new})


def _rename(
    client: MlflowClient, experiment: Experiment, name: str, own_models: Iterable[str]
) -> None:
    """Rename the registered models, and the experiment last, so that a kill is made good."""
    if client.get_experiment_by_name(name):
        raise InputError(
            f'name is "{name}", but MLflow has another experiment of that name.\n'
            f'Choose a different one, or go back to "{experiment.name}".'
        )
    for model in dict.fromkeys([*MODELS, *own_models]):
        for each in client.search_registered_models(f"name = '{experiment.name}-{model}'"):
            client.rename_registered_model(each.name, f"{name}-{model}")
    client.rename_experiment(experiment.experiment_id, name)
