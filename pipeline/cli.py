"""The `nightrec` command. Heavy libraries are imported by the commands that need them."""

import json
import logging
import sys
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click

from models.errors import ModelError, NotFiniteError
from pipeline.commands import export as exporting
from pipeline.commands import status as reporting
from pipeline.config import load_config
from pipeline.demo import DATASETS
from pipeline.errors import GateError, InputError, NightrecError
from pipeline.night import STEPS, Night, run_night
from pipeline.project import Project
from pipeline.tables.declarations import TABLES

log = logging.getLogger("pipeline")

STEP_HELP = {
    "validate": "Gate the events up to the date.",
    "clicks": "Turn ratings into clicks and non-clicks.",
    "sequences": "Put each user's events in order.",
    "train": "Train every model, or the one named.",
    "evaluate": "Measure the models, log them to MLflow and register them.",
    "promote": "Make a live night's models the champions.",
    "publish": "Score every user, gate the lists and commit them.",
    "report": "Write the night's HTML report.",
}


def _remember_config(context: click.Context, _: click.Parameter, path: str | None) -> None:
    if path:
        context.meta["config"] = path


def _as_date(_: click.Context, __: click.Parameter, moment: datetime | None) -> date | None:
    return moment and moment.date()


config_option = click.option(
    "-c",
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_remember_config,
    help="Default: NIGHTREC_CONFIG, else ./nightrec.yaml.",
)
force_option = click.option("--force", is_flag=True, help="Also redo what is unchanged.")
backfill_option = click.option(
    "--backfill", is_flag=True, help="Leave `live` and the champions as they are."
)


def date_option(
    about: str = "Default: the latest day before today that has an event.",
) -> Callable[[Any], Any]:
    kind = click.DateTime(["%Y-%m-%d"])
    return click.option(
        "--date", "day", type=kind, callback=_as_date, metavar="YYYY-MM-DD", help=about
    )


def _config_path() -> str | None:
    return click.get_current_context().meta.get("config")


def _project(day: date | None = None) -> Project:
    project = Project(load_config(_config_path()))
    project.refuse_future(day)
    return project


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nightrec")
@config_option
def cli() -> None:
    """A nightly batch recommender: event logs in, top-K tables out."""


@cli.command()
@config_option
@date_option()
@force_option
@backfill_option
def run(day: date | None, force: bool, backfill: bool) -> None:
    """Run a whole night."""
    run_night(_project(day), day, force, backfill)


@cli.command()
@config_option
@date_option("Checked, but every new file is read whatever its dates.")
@force_option
def ingest(day: date | None, force: bool) -> None:
    """Read the source files that are new or have changed."""
    from pipeline import step1_ingest

    step1_ingest.run(_project(day), force)


def _add_step(step: str) -> None:
    def command(day: date | None, force: bool, backfill: bool, model: str | None = None) -> None:
        project = _project(day)
        known = project.config.model_settings
        if model and model not in known:
            raise InputError(f'--model "{model}" is not under models (found: {", ".join(known)}).')
        night = Night(project, day or project.latest_day(), force, backfill)
        night.run(step, *([model] if model else []))

    options = [backfill_option, force_option, date_option(), config_option]
    if step == "train":
        options.insert(0, click.option("--model", metavar="NAME", help="Default: all of them."))
    for option in options:
        command = option(command)
    cli.command(step, help=STEP_HELP[step])(command)


for _step in STEPS:
    _add_step(_step)


@cli.command("date")
@config_option
def latest_date() -> None:
    """Print the date that a run without --date would take."""
    click.echo(_project().latest_day())


@cli.command()
@config_option
@click.argument("table", type=click.Choice(list(TABLES)), metavar="TABLE")
@date_option("Only this night; for events and clicks, all up to its end.")
@click.option("--model", metavar="NAME", help="Only this model's lists.")
@click.option("--to", "target", required=True, metavar="FILE", help=".csv, .parquet or .jsonl.")
def export(table: str, day: date | None, model: str | None, target: str) -> None:
    """Write a table, such as live or recommendations, to a file."""
    rows = exporting.export(_project(), TABLES[table], target, day, model)
    log.info("wrote %s rows to %s", f"{rows:,}", target)


@cli.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Show what is live, and the champions."""
    project = _project()
    state = reporting.status(project)
    click.echo(json.dumps(state, indent=2) if as_json else reporting.describe(state))
    if state["too_old"]:
        limit = project.config.status.max_age_days
        raise GateError(
            f"No night within status.max_age_days ({limit}) is live.\nRun `nightrec run`."
        )


@cli.command()
@config_option
def doctor() -> None:
    """Check Java, the packages, the config and the source files."""
    from pipeline.commands.doctor import examine

    failed = []
    for name, in_order, seen in examine(_config_path()):
        click.echo(f"{'ok' if in_order else 'FAILED':8}{name:12}{' '.join(seen.splitlines())}")
        failed += [] if in_order else [f"{name}: {seen}"]
    if failed:
        raise InputError("\n".join(failed))


@cli.command()
@config_option
@click.option(
    "--dataset",
    default="shop",
    metavar="NAME|FOLDER",
    help=f"{', '.join(DATASETS)}, or a folder that holds one. Default: a generated shop.",
)
@click.option("--source", type=Path, metavar="FOLDER", help="Where the named data set already is.")
@click.option("--folder", type=Path, metavar="FOLDER", help="Default: ./nightrec-demo[-NAME].")
def demo(dataset: str, source: Path | None, folder: Path | None) -> None:
    """Run one night through the DAG, on an embedded Airflow and MLflow."""
    from pipeline.demo.walkthrough import run_demo

    config_path = _config_path()
    click.echo(run_demo(dataset, source, folder, Path(config_path) if config_path else None))


def main(arguments: list[str] | None = None) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        cli(arguments, prog_name="nightrec")
    except (NightrecError, ModelError, NotFiniteError) as error:
        click.echo(error, err=True)
        other = InputError.exit_status if isinstance(error, ModelError) else 1
        sys.exit(error.exit_status if isinstance(error, NightrecError) else other)
