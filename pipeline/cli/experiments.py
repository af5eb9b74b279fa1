"""The commands `tune` and `study`."""

import logging
from collections.abc import Callable, Collection
from datetime import date
from typing import Any

import click

from models.purs.config import ABLATIONS
from models.registry import FALLBACK, MODELS, TUNABLE
from pipeline.cli.options import config_option, date_option, open_project
from pipeline.night import run_night
from pipeline.runs.context import DATA

log = logging.getLogger(__name__)


def _names_option(flag: str, known: Collection[str], about: str) -> Callable[[Any], Any]:
    def parse(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
        names = [name.strip() for each in given for name in each.split(",")]
        if unknown := [name for name in names if name not in (*known, "all")]:
            raise click.BadParameter(f'"{unknown[0]}" is not one of {", ".join(known)}, or all.')
        return list(known if "all" in names else dict.fromkeys(names))

    flags = f"--{flag}s", f"--{flag}"
    return click.option(*flags, multiple=True, callback=parse, metavar="A,B|all", help=about)


@click.command()
@config_option
@date_option()
@_names_option("model", TUNABLE, "Default: the networks under models.")
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    help="For each model, those of earlier runs included.",
)
def tune(day: date | None, models: list[str], trials: int) -> None:
    """Search for better settings on the validation window, and print the config to paste."""
    from pipeline.experiments import tune as tuning
    from pipeline.experiments.setup import Setup

    setup = Setup(run_night(open_project(day), day, mode=DATA))
    models = models or setup.config.networks or [FALLBACK]
    tuned = {name: tuning.tune(setup, name, trials) for name in models}
    click.echo(tuning.config_to_paste(setup, tuned), nl=False)


@click.command()
@config_option
@date_option()
@_names_option("model", MODELS, "The first is what the rest are compared with. Default: models.")
@_names_option("ablation", ABLATIONS, "Of PURS, with its settings. Default: none.")
@click.option(
    "--seeds",
    type=click.IntRange(min=1),
    default=3,
    metavar="N",
    help="Trainings of each model. Default: 3.",
)
def study(day: date | None, models: list[str], ablations: list[str], seeds: int) -> None:
    """Compare models and ablations on the test window, and print the table."""
    from pipeline.experiments import study as studying
    from pipeline.experiments.setup import Setup
    from pipeline.experiments.summary import TABLE

    setup = Setup(run_night(open_project(day), day, mode=DATA))
    models = models or list(setup.config.model_settings)
    folder = studying.study(setup, models, ablations, seeds)
    click.echo((folder / TABLE).read_bytes().decode(), nl=False)
    log.info("the table, its figures and the plot are in %s", folder)
