"""The commands `backtest`, `tune` and `study`."""

import json
import logging
from collections.abc import Callable, Collection
from datetime import date
from typing import Any

import click

from models.purs.config import ABLATIONS
from models.registry import FALLBACK, MODELS, TUNABLE
from pipeline.cli.options import config_option, date_option, json_option, open_project
from pipeline.cli.printing import as_columns
from pipeline.night import run_night
from pipeline.runs.context import DATA

log = logging.getLogger(__name__)

LEGEND = """How to read it: higher is better, and ± is a 95% interval.
  `own`, shown where lists allow repeats, is the items that a user clicked on most days.
  `new to user` and `repeated` score the same list on one kind of click, so a list that is full of
  repeats is low on the first. `cold-start hits` is the share of hits on items with no event yet."""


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
@date_option("The last night. Default: the latest that `evaluation.days` follow.", "--to")
@click.option("--weeks", type=click.IntRange(min=1), default=4, show_default=True)
@json_option
def backtest(day: date | None, weeks: int, as_json: bool) -> None:
    """Make past nights' lists, and score them on the days that followed each."""
    from pipeline.experiments import backtest as backtesting
    from pipeline.experiments.backtest_summary import record, summarise

    project = open_project()
    summary = summarise(project, backtesting.backtest(project, day, weeks))
    page = record(project, summary)
    click.echo(json.dumps(summary, indent=2) if as_json else _backtest_table(summary))
    log.info("%s\nThe page is %s", LEGEND, page)


def _backtest_table(summary: dict[str, Any]) -> str:
    lists, lead, figure = summary["overall"], summary["lead"], "{:.4f} ± {:.4f}".format
    rows = [[f"NDCG@{summary['k']}", "users", *lists]]
    for week in summary["weeks"]:
        cells = (figure(week["ndcg"][name], week["half_width"][name]) for name in lists)
        rows.append([week["date"], f"{week['users']:,}", *cells])
    for segment in lists[summary["served"]]:
        cells = (figure(*each[segment].values()) for each in lists.values())
        rows.append([segment.replace("_", " "), "", *cells])
    rows.append(
        ["cold-start hits", "", *map("{:.1%}".format, summary["cold_start_share"].values())]
    )
    difference = f"{lead['mean']:+.4f} ± {lead['half_width']:.4f}"
    return f"{as_columns(rows)}\n\n{summary['served']} against {lead['over']}: {difference}"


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
@click.option("--seeds", type=click.IntRange(min=1), default=3, show_default=True)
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
