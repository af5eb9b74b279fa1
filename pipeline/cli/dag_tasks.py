"""The commands that the DAG calls around a night's steps."""

from datetime import date

import click

from pipeline.cli.options import backfill_option, config_option, date_option, open_project
from pipeline.errors import NightrecError
from pipeline.report import write_report
from pipeline.runs import alerts, failures
from pipeline.runs.context import Night
from pipeline.scheduling import WAIT_TASK
from pipeline.scheduling.arrival import has_arrived, missing_input
from pipeline.steps.graph import NODES


@click.command("date")
@config_option
def latest_date() -> None:
    """Print the date that a run without --date would take."""
    project = open_project()
    with failures.recording(project, None, "date"):
        click.echo(project.latest_day())


@click.command()
@config_option
@date_option(required=True, about="The night.")
def arrived(day: date) -> None:
    """Print whether the day's input is there, or none is to be expected: yes or no."""
    click.echo("yes" if has_arrived(open_project(day), day) else "no")


@click.command()
@config_option
@date_option("The night, if it was settled.")
@click.option("--step", required=True, metavar="TASK", help="The task that failed.")
@backfill_option
def alert(day: date | None, step: str, backfill: bool) -> None:
    """Send a failed step's alert, and write the night's report. The DAG calls this."""
    project = open_project(day)
    failure = failures.recorded(project, day, step)
    if day and step == WAIT_TASK:
        failure = missing_input(project, day)
        failures.save(project, failure)
    click.echo(failure["message"], err=True)
    sent = alerts.send(project, failure, backfill)
    if day and step.partition("_")[0] in NODES.keys() - {"ingest", "report"}:
        write_report(Night(project, day, backfill=backfill), failure)
    if not sent:
        raise NightrecError("The alert was not sent.")
