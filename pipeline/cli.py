"""The `nightrec` command. Heavy libraries are imported by the commands that need them."""

import json
import logging
import sys
from datetime import date
from pathlib import Path

import click

from models.errors import ModelError, NotFiniteError
from pipeline.commands import experiments
from pipeline.commands import export as exporting
from pipeline.commands import status as reporting
from pipeline.commands.options import (
    backfill_option,
    config_option,
    date_option,
    force_option,
    given_config,
    open_project,
)
from pipeline.demo import DATASETS
from pipeline.errors import GateError, InputError, NightrecError
from pipeline.night import STEPS, Night, run_night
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
    run_night(open_project(day), day, force, backfill)


@cli.command()
@config_option
@date_option("Checked, but every new file is read whatever its dates.")
@force_option
def ingest(day: date | None, force: bool) -> None:
    """Read the source files that are new or have changed."""
    from pipeline import step1_ingest

    step1_ingest.run(open_project(day), force)


def _add_step(step: str) -> None:
    def command(day: date | None, force: bool, backfill: bool, model: str | None = None) -> None:
        project = open_project(day)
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
cli.add_command(experiments.tune)
cli.add_command(experiments.study)


@cli.command("date")
@config_option
def latest_date() -> None:
    """Print the date that a run without --date would take."""
    click.echo(open_project().latest_day())


@cli.command()
@config_option
@click.argument("table", type=click.Choice(list(TABLES)), metavar="TABLE")
@date_option("Only this night; for events and clicks, all up to its end.")
@click.option("--model", metavar="NAME", help="Only this model's lists.")
@click.option("--to", "target", required=True, metavar="FILE", help=".csv, .parquet or .jsonl.")
def export(table: str, day: date | None, model: str | None, target: str) -> None:
    """Write a table, such as live or recommendations, to a file."""
    rows = exporting.export(open_project(), TABLES[table], target, day, model)
    log.info("wrote %s rows to %s", f"{rows:,}", target)


@cli.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Show what is live, and the champions."""
    project = open_project()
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
    for name, in_order, seen in examine(given_config()):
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

    config_path = given_config()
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
