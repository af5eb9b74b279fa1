"""The commands that run a night, one of its steps, or a range of nights."""

import logging
from datetime import date
from typing import Any

import click

from pipeline import alerts
from pipeline.commands.options import (
    backfill_option,
    config_option,
    date_option,
    dry_run_option,
    force_option,
    mode_option,
    open_project,
    quiet_option,
)
from pipeline.errors import InputError
from pipeline.modes import BACKFILL_MODES
from pipeline.night import STEPS, Night, run_night

log = logging.getLogger(__name__)

STEP_HELP = {
    "validate": "Gate the events up to the date.",
    "clicks": "Turn ratings and event types into clicks and non-clicks.",
    "sequences": "Put each user's events in order.",
    "train": "Train every model, or the one named.",
    "evaluate": "Measure the models, log them to MLflow and register them.",
    "promote": "Make a live night's models the champions, if they hold up against those.",
    "publish": "Score every user, gate the lists and commit them.",
    "report": "Write the night's HTML report.",
}
STEP_OPTIONS = {
    "validate": [quiet_option],
    "train": [click.option("--model", metavar="NAME", help="Default: all of them.")],
    "promote": [click.option("--unpin", is_flag=True, help="First lift a rollback's pin.")],
    "publish": [mode_option("score", "champion")],
    "report": [mode_option("score", "champion")],
}


@click.command()
@config_option
@date_option()
@force_option
@backfill_option
@mode_option(*BACKFILL_MODES)
@quiet_option
def run(day: date | None, force: bool, backfill: bool, mode: str, allow_quiet: bool) -> None:
    """Run a whole night."""
    run_night(open_project(day), day, force, backfill, mode=mode, allow_quiet=allow_quiet)


@click.command()
@config_option
@date_option("Checked, but every new file is read whatever its dates.")
@force_option
def ingest(day: date | None, force: bool) -> None:
    """Read the source files that are new or have changed."""
    from pipeline import step1_ingest

    project = open_project(day)
    with alerts.recording(project, None, "ingest"):
        step1_ingest.run(project, force)


def _step_command(step: str) -> click.Command:
    def command(
        day: date | None, model: str | None = None, unpin: bool = False, **how: Any
    ) -> None:
        project = open_project(day)
        known = project.config.model_settings
        if model and model not in known:
            raise InputError(f'--model "{model}" is not under models (found: {", ".join(known)}).')
        night = Night(project, day or project.latest_day(), **how)
        models = [model] if model else []
        if unpin and not _unpin(night):
            return
        # A champion's failure to score must not hide why the training failed.
        name = "_".join([step, *models, *["champion"] * (night.mode == "champion")])
        with alerts.recording(project, night.date, name):
            night.run(step, *models)

    shared = [backfill_option, force_option, date_option(), config_option]
    for option in [*STEP_OPTIONS.get(step, []), *shared]:
        command = option(command)
    return click.command(step, help=STEP_HELP[step])(command)


def _unpin(night: Night) -> bool:
    """Whether the night has a challenger to judge now."""
    from pipeline.step7_promote import unpin

    unpin(night.project)
    try:
        return bool(night.done("evaluate"))
    except InputError:
        log.info(
            "%s has no challenger that is up to date; the next night's may be promoted", night.date
        )
        return False


@click.command("backfill")
@config_option
@date_option("The first night.", "--from", "first", required=True)
@date_option("The last night, which is included.", "--to", "last", required=True)
@mode_option(*BACKFILL_MODES)
@click.option(
    "--train-every",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --mode score: train every Nth day.",
)
@click.option("--backwards", is_flag=True, help="Start with the last night.")
@click.option(
    "--parallel",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Nights at a time, each with a Spark.",
)
@dry_run_option
@force_option
@quiet_option
def backfill_range(
    first: date,
    last: date,
    mode: str,
    train_every: int | None,
    backwards: bool,
    parallel: int,
    dry_run: bool,
    force: bool,
    allow_quiet: bool,
) -> None:
    """Rebuild a range of nights. `live` and the champions stay as they are."""
    from pipeline import step1_ingest
    from pipeline.upkeep import backfill

    if last < first:
        raise InputError(f"--to {last} is before --from {first}.\nFor that order, add --backwards.")
    if train_every and mode != "score":
        raise InputError("--train-every needs --mode score.")
    project, days = open_project(last), backfill.days_between(first, last)
    modes = backfill.modes_for(project, days, mode, train_every)
    jobs = [backfill.Job(*each, force, allow_quiet) for each in zip(days, modes, strict=True)]
    jobs = jobs[::-1] if backwards else jobs
    if dry_run:
        click.echo("\n".join(backfill.describe(project, jobs)))
        return
    with alerts.alerting(project, None, "ingest"):
        step1_ingest.run(project)
    backfill.backfill(project, jobs, parallel)


COMMANDS = [run, ingest, *map(_step_command, STEPS), backfill_range]
