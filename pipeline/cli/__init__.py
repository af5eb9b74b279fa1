"""The `nightrec` command. Heavy libraries are imported by the commands that need them."""

import atexit
import gc
import sys
import traceback
from itertools import chain

import click

from models.errors import ModelError, NotFiniteError
from pipeline.cli import (
    campaigns,
    dag_tasks,
    evidence,
    experiments,
    init,
    inspection,
    nights,
    production,
    setup,
)
from pipeline.cli.options import config_option
from pipeline.config.secrets import without_secrets
from pipeline.errors import NightrecError, exit_status
from pipeline.runtime.logs import log_to_stderr
from pipeline.runtime.places import store_error


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nightrec")
@config_option
def cli() -> None:
    """A nightly batch recommender: event logs in, top-K tables out."""


_MODULES = init, setup, nights, dag_tasks, inspection, production, evidence, experiments, campaigns
for _each in chain(nights.STEP_COMMANDS, *(vars(module).values() for module in _MODULES)):
    if isinstance(_each, click.Command):
        cli.add_command(_each)


def main(arguments: list[str] | None = None) -> None:
    log_to_stderr()
    atexit.register(gc.freeze)  # collecting the libraries' objects at the exit takes a second
    try:
        cli(arguments, prog_name="nightrec")
    except Exception as error:
        error = store_error(error) or error
        if "No space left on device" in str(error):
            error = NightrecError(
                "The disk is full. No table is damaged.\n"
                "Free some space, perhaps with `nightrec prune`, and run this again."
            )
        elif isinstance(error, OSError) and "Permission denied" in str(error):
            error = NightrecError(f"{error}\nCheck that file's owner and mode, and run this again.")
        is_expected = isinstance(error, NightrecError | ModelError | NotFiniteError)
        click.echo(without_secrets(str(error) if is_expected else traceback.format_exc()), err=True)
        sys.exit(exit_status(error))
