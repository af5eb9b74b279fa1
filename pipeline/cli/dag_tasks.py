"""The commands that the DAG calls around a night's steps."""

import json
import logging
from contextlib import suppress
from datetime import date
from pathlib import Path

import click

from pipeline.cli.options import (
    backfill_option,
    config_option,
    date_option,
    load_project,
    open_project,
)
from pipeline.errors import InputError, NightrecError
from pipeline.night import announce, end_failed_night, run_left_out
from pipeline.releases.ledger import live_date
from pipeline.runs import alerts, failures
from pipeline.runs.context import Night
from pipeline.runtime.places import creatable, unless_store_is_down
from pipeline.scheduling import WAIT_TASK
from pipeline.scheduling.arrival import awaited_sources, missing_input
from pipeline.steps.graph import plan

log = logging.getLogger(__name__)

_to_option = click.option(
    "--to", type=click.Path(dir_okay=False, path_type=Path), help="Also write it to this file."
)


def _date_or_none(text: str) -> date | None:
    """A pipeline's parameter is always passed, and is empty where it is not given."""
    return date.fromisoformat(text) if text else None


_given_option = click.option(
    "--given", type=_date_or_none, metavar="YYYY-MM-DD", help="The night, unless this is empty."
)


def _answer(text: object, file: Path | None) -> None:
    click.echo(text)
    if file:
        creatable(file)
        file.write_text(str(text))


@click.command("date")
@config_option
@click.option("--live", is_flag=True, help="Print the night that is live instead.")
@_given_option
@_to_option
def latest_date(live: bool, given: date | None, to: Path | None) -> None:
    """Print the date that a run without --date would take."""
    project = open_project(given)
    if live:
        return _answer(live_date(project), to)
    with failures.recording(project, None, "date"):
        day = given or project.latest_day()
    log.info("the night is %s", day)
    _answer(day, to)


@click.command()
@config_option
@date_option(required=True, about="The night.")
@_to_option
def arrived(day: date, to: Path | None) -> None:
    """Print whether the day's input is there, or none is to be expected: yes or no."""
    for source in (awaited := awaited_sources(open_project(day), day)):
        log.info("waiting for a file with events of %s at %s", day, source.label)
    _answer("no" if awaited else "yes", to)


@click.command()
@config_option
@date_option("The night, if it was settled.")
@click.option("--step", required=True, metavar="TASK", help="The task that failed.")
@backfill_option
def alert(day: date | None, step: str, backfill: bool) -> None:
    """Send a failed step's alert, and write the night's report. The DAG calls this."""
    project = load_project(day)
    failure = failures.recorded(project, day, step)
    if day and step == WAIT_TASK:
        with unless_store_is_down():
            failure = missing_input(project, day)
            failures.save(project, failure)
    click.echo(failure["message"], err=True)
    if not announce(
        project, failure, Night(project, day or project.yesterday(), backfill=backfill)
    ):
        raise NightrecError("The alert was not sent.")


@click.command()
@config_option
@_given_option
@click.option("--status", required=True, metavar="JSON", help="The pipeline's final status.")
def recover(given: date | None, status: str) -> None:
    """After a failed pipeline, let the champion score if it may, and alert. Kubeflow calls this."""
    # Kubeflow's own backend says the first, and Vertex AI the second.
    if json.loads(status).get("state") in ("COMPLETE", "SUCCEEDED"):
        return
    project, day = load_project(given), given
    with alerts.alerting(project, day, "pipeline"):
        with suppress(InputError):  # there may be no event yet
            day = day or project.latest_day()
        standing = {f["step"] for f in failures.standing(project) if f["date"] in (None, str(day))}
    failed = [name for name in ("date", *(t.id for t in plan(project.config))) if name in standing]
    # A pod that never started has left no record.
    failure = failures.recorded(project, day, failed[0] if failed else "pipeline")
    if day:
        run_left_out(night := Night(project, day), failed)
        end_failed_night(night, failed, failure)
    else:
        announce(project, failure, Night(project, project.yesterday()))


@click.command()
@config_option
@click.option("--to", required=True, metavar="FILE", help="Where the pipeline's YAML goes.")
@click.option("--python", required=True, metavar="FILE", help="One with kfp and kfp-kubernetes.")
def kubeflow(to: str, python: str) -> None:
    """Compile the night's steps to a Kubeflow pipeline, whose parameter is the date."""
    from pipeline.scheduling.kubeflow import compile_pipeline

    compile_pipeline(load_project().config, python, to)
    click.echo(f"Wrote {to}.")
