"""Check the machine and the config without running a night."""

import os
import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import DataFrame

from models.errors import ModelError
from pipeline.config import Config, load_config
from pipeline.config.loading import CONFIG_VARIABLE, DEFAULT_FILE
from pipeline.config.secrets import without_secrets
from pipeline.config.sections import is_url
from pipeline.config.sources import Events, Source
from pipeline.errors import InputError, NightrecError
from pipeline.migration import migrate
from pipeline.project import Project
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.places import store_error
from pipeline.runtime.spark import require_java
from pipeline.runtime.storage import STAGING
from pipeline.scoring.policy import todays_policy
from pipeline.sources.database import files_of
from pipeline.sources.formats.sniffing import group_by_schema
from pipeline.steps.graph import plan
from pipeline.tables.declarations import ITEMS, SNAPSHOTS, USERS, Table

PACKAGES = ("apache-airflow", "pyspark", "deltalake", "great-expectations", "mlflow", "torch")

AROUND_STEPS = (
    "wait_for_input",
    "date",
    "publish_champion",
    "announce",
    "alert",
    "prune",
    "tune",
    "study",
)

Finding = tuple[str, bool, str]  # what was checked, whether it is in order, and what was seen


def examine(config_path: str | None, deep: bool = False) -> Iterator[Finding]:
    yield _finding("java", lambda: str(require_java()))
    yield _finding("packages", _packages)
    if not (config_path or os.environ.get(CONFIG_VARIABLE) or Path(DEFAULT_FILE).exists()):
        yield _finding("device", partial(_device, "auto"))
        yield "config", True, f"no ./{DEFAULT_FILE}, so only the machine was checked"
        return
    try:
        config = load_config(config_path)
    except InputError as error:
        yield "config", False, str(error)
        return
    yield "config", True, str(config.file)
    yield _finding("device", partial(_device, config.device))
    sources: dict[str, Source | None] = {each.section: each for each in config.events}
    sources |= {table.name: getattr(config, table.name) for table in SNAPSHOTS}
    for section, source in sources.items():
        if source:
            yield _finding(section, partial(_source, config, source, section))
    yield _finding("home", partial(_home, config))
    if config.airflow.kubernetes:
        yield _finding("pods", partial(_pods, config))
    if config.locks:
        yield _finding("locks", partial(_locks, config))
    if config.publish.blocklist or config.publish.allowlist:
        yield _finding("rules", partial(_rules, config))
    if config.describes_lists:
        yield _finding("lists", partial(_lists, config))
    if config.mlflow.tracking_uri:
        yield _finding("mlflow", partial(_mlflow, config))
    if deep:
        from pipeline.onboarding.integrity import checks

        project = Project(config)
        migrate(project)
        with project.locks.hold(IN_USE, shared=True):
            yield from (_finding(name, check) for name, check in checks(project))


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return name, True, check()
    except (NightrecError, ModelError, PackageNotFoundError) as error:
        return name, False, str(error)
    except OSError as error:
        return name, False, without_secrets(str(store_error(error) or error))


def _packages() -> str:
    installed = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return f"Python {platform.python_version()}, {installed}"


def _device(name: str) -> str:
    from joblib import cpu_count

    from models.device import choose_device, has_bfloat16, idle_gpu

    if warning := idle_gpu(name):
        raise InputError(f"{warning}\nIf that is meant, set device to cpu.")
    device = choose_device(name)
    precision = "bfloat16" if has_bfloat16(device) else "float32"
    return f"{device}, {precision}, {cpu_count()} cores"


def _source(config: Config, source: Source, section: str) -> str:
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = files_of(Project(config), source, section, scratch, lambda rows: rows.limit(1))
        group_by_schema(config, files, source, section, scratch)
    return f"every configured column is there (files: {len(files)})"


def _home(config: Config) -> str:
    if is_url(config.home):
        storage, key = Project(config).storage, f"{STAGING}/doctor"
        storage.write(key, b"")
        storage.delete(key)
        return config.home
    home = config.home_path
    existing = next(path for path in (home, *home.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that can be written.\nSet home.")
    return str(home)


def _pods(config: Config) -> str:
    settings, tasks = config.airflow.kubernetes, plan(config)
    assert settings
    known = {*AROUND_STEPS, *(task.id for task in tasks), *(task.step.name for task in tasks)}
    if unknown := sorted(settings.steps.keys() - known):
        raise InputError(
            f'airflow.kubernetes.steps: "{unknown[0]}" is none of {", ".join(sorted(known))}.'
        )
    return f"{settings.image} in {settings.namespace}"


def _locks(config: Config) -> str:
    with Project(config).locks.hold("doctor", shared=True):
        return "PostgreSQL answers"


def _rules(config: Config) -> str:
    return f"{len(todays_policy(Project(config)).items.excluded):,} items are excluded"


def _lists(config: Config) -> str:
    """Try the lists on the source files, which may never have been ingested."""
    from pipeline.ingestion.snapshots import read_snapshot
    from pipeline.scoring.list_policies import check_lists, in_event_table, require_known_pins
    from pipeline.sources.reading import blaming_settings, read_source

    def in_event_files(source: Events, ids: set[str]) -> list[str]:
        files = files_of(project, source, source.section, scratch)
        with blaming_settings(source, source.section):
            text = read_source(project, files, source, source.section, scratch)
            named = text.where(text["item"].isin(*ids)).select("item").distinct()
            return [row[0] for row in named.collect()]

    def rows_of(table: Table) -> DataFrame | None:
        if (source := getattr(config, table.name)) is None:
            return None
        with blaming_settings(source, table.name):
            files = files_of(project, source, table.name, scratch)
            return read_snapshot(project, files, table, scratch).localCheckpoint()

    project, ids = Project(config), set[str]()
    with project.storage.scratch() as scratch:
        items, users = map(rows_of, (ITEMS, USERS))
        if items:
            ids.update(id_ for row in items.select("item_id", "parent_id").collect() for id_ in row)
        check_lists(project, items, users)
        in_files = (partial(in_event_files, each) for each in config.events)
        require_known_pins(config, ids.intersection, partial(in_event_table, project), *in_files)
    return f"{', '.join(config.all_lists)} can be made"


def _mlflow(config: Config) -> str:
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    from pipeline.releases.registry import Registry

    try:
        return f"experiment {Registry(Project(config)).experiment_id}"
    except NightrecError:
        raise
    except Exception as error:  # its text may repeat the URI, with a password
        raise InputError(f"mlflow.tracking_uri does not answer ({type(error).__name__}).") from None
