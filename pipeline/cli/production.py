"""The commands that change or hand on what is served."""

import logging
from datetime import date
from itertools import chain

import click

from pipeline.cli.options import config_option, date_option, dry_run_option, open_project
from pipeline.config.secrets import with_secrets
from pipeline.errors import InputError
from pipeline.export.files import Cells
from pipeline.export.followers import behind, catch_up, export_live
from pipeline.export.tables import export as export_table
from pipeline.tables.declarations import LIVE, TABLES

log = logging.getLogger(__name__)

raw_option = click.option("--raw", is_flag=True, help="Put no ' before a CSV's formula-like cells.")
spreadsheet_option = click.option(
    "--spreadsheet-safe", is_flag=True, help="Keep all of a CSV's text as text in a spreadsheet."
)


@click.command()
@config_option
@click.argument("table", type=click.Choice(list(TABLES)), metavar="TABLE")
@date_option("Only this night; for events and clicks, all up to its end.")
@click.option("--model", metavar="NAME", help="Only this model's lists.")
@click.option(
    "--to",
    "target",
    metavar="FILE|URL",
    help=".csv, .parquet, .jsonl, postgresql:// or redis://. For live, default: `serving`.",
)
@click.option("--name", metavar="NAME", help="The store's table or key. Default: <name>_<table>.")
@click.option("--take-over", is_flag=True, help="Write to a store that is another project's.")
@raw_option
@spreadsheet_option
def export(
    table: str,
    day: date | None,
    model: str | None,
    target: str | None,
    name: str | None,
    take_over: bool,
    raw: bool,
    spreadsheet_safe: bool,
) -> None:
    """Write a table, such as live, to a file, to PostgreSQL or to Redis."""
    project, cells = open_project(), Cells.of(raw, spreadsheet_safe)
    if table.startswith(LIVE.name) and {"live", "MLflow"} & set(behind(project)):
        catch_up(project)
    if target is not None:
        target = with_secrets(target, "--to")
        rows = export_table(project, TABLES[table], target, day, model, name, cells, take_over)
        log.info("exported %s rows", f"{rows:,}")
    elif table == LIVE.name and project.config.serving and not (day or model or name):
        cells.refuse_flag()
        export_live(project, take_over=take_over)
    else:
        raise InputError(
            "--to is missing. Only `export live` goes without, to the stores under serving."
        )


@click.command()
@config_option
@date_option("A night that has been live. Default: the last of the release before.", "--to")
def rollback(day: date | None) -> None:
    """Put an earlier night's lists and release back, and pin that release."""
    from pipeline.maintenance.rollback import rollback

    rollback(open_project(), day)


@click.command()
@config_option
@dry_run_option
def prune(dry_run: bool) -> None:
    """Delete what `retention` no longer keeps."""
    from pipeline.maintenance.prune import prune
    from pipeline.scheduling.embedded import EmbeddedAirflow

    project, lines = open_project(), 0
    airflow, days = EmbeddedAirflow(project.config), project.config.retention.logs_days
    for line in chain(prune(project, dry_run), airflow.prune(days, dry_run)):
        click.echo(f"{'would remove' if dry_run else 'removing'} {line}")
        lines += 1
    if not lines:
        click.echo("Nothing has expired.")


@click.command()
@config_option
@click.argument("users", nargs=-1, required=True, metavar="USER...")
def erase(users: tuple[str, ...]) -> None:
    """Take users out of every table, model version, report and store, and keep them out."""
    from pipeline.maintenance import erasure

    if not all(user.strip() for user in users):
        raise InputError("A user id is blank.")
    for line in erasure.erase(open_project(), list(users)):
        click.echo(line)


@click.command()
@config_option
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def forget(files: tuple[str, ...]) -> None:
    """Take the rows of event files out, and skip the files until they change."""
    from pipeline.maintenance.forget import forget

    for line in forget(open_project(), list(files)):
        click.echo(line)
