"""The short cut of `ageing`: what further nights would store, copied from the live one."""

import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
from mlflow.entities import Metric, Param
from mlflow.utils.file_utils import local_file_uri_to_path

from pipeline.project import Project
from pipeline.releases import decisions
from pipeline.releases.entries import PROMOTED, Release, Serving, Verdict
from pipeline.releases.ledger import append, read_ledger
from pipeline.releases.production import update_live
from pipeline.releases.registry import Registry
from pipeline.releases.served import keep_lists
from pipeline.scoring.bundle import read_manifest, write_manifest
from pipeline.tables.declarations import RECOMMENDATIONS, SERVED, TABLES


def copy_nights(project: Project, days: list[date]) -> None:
    """Give each day its partitions, records, pages, model versions and entries in the ledger."""
    tables, registry, last = project.tables, Registry(project), read_ledger(project).servings[-1]
    for table in (each for each in TABLES.values() if each.retention and each is not SERVED):
        rows = tables.files(table).only(date=last.date).dataset().to_table()
        dated = (rows.set_column(0, "date", pa.repeat(day, len(rows))) for day in days)
        tables.write(table, pa.concat_tables(dated), days)
    lists = tables.files(RECOMMENDATIONS)
    for day in days:
        _copy_files(project.config.home_path, last.date, day)
        release = Release(day, {})
        for model in project.config.model_settings:  # the blend comes last
            release.versions[model] = _copy_version(registry, model, last.release, release)
        serving, ledger = Serving(day, release, *last[2:]), read_ledger(project)
        keep_lists(tables, serving, lists.only(date=day))
        promotion = decisions.apply_verdict(ledger, release, Verdict(PROMOTED, "Fresher. " * 60))
        append(project, promotion + decisions.serve(ledger, serving)[-1:])
    update_live(project)


def _copy_files(home: Path, last: date, day: date) -> None:
    for pattern in ("nights/{}", "reports/{}.html", "locks/{}-*", "data_docs/*/*/{}"):
        for path in home.glob(pattern.format(last)):
            target = path.with_name(path.name.replace(str(last), str(day)))
            if path.is_dir():
                shutil.copytree(path, target, dirs_exist_ok=True)
            else:
                shutil.copyfile(path, target)


def _copy_version(registry: Registry, model: str, last: Release, release: Release) -> str:
    number, day = last.versions[model], release.date
    client, experiment = registry.client, registry.experiment_id
    version = client.get_model_version(registry.name_of(model), number)
    before = client.get_run(str(version.run_id))
    tags = version.tags | {"date": str(day), "identity": f"{day} {model}", "dependencies": ""}
    run = client.create_run(experiment, tags=before.data.tags | tags).info
    metrics = [Metric(key, value, 0, 0) for key, value in before.data.metrics.items()]
    client.log_batch(run.run_id, metrics, [Param(*each) for each in before.data.params.items()])
    logged = client.create_logged_model(experiment, model, run.run_id)
    weights = client.get_model_version_download_uri(version.name, number)
    for uris in ((weights, logged.artifact_location), (before.info.artifact_uri, run.artifact_uri)):
        source, target = map(local_file_uri_to_path, uris)
        shutil.copytree(source, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("report"))
    bundle = Path(local_file_uri_to_path(logged.artifact_location), "artifacts/bundle")
    write_manifest(bundle, read_manifest(bundle) | {"dependencies": release.versions})
    new = client.create_model_version(version.name, logged.model_uri, run.run_id, tags)
    return str(new.version)
