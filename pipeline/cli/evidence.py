"""The commands that judge the lists: `backtest`, `preview` and `lift`."""

import json
import logging
from datetime import date
from textwrap import fill
from typing import Any

import click

from pipeline.cli.options import config_option, date_option, json_option, open_project
from pipeline.cli.printing import as_columns
from pipeline.config import load_config
from pipeline.night import run_undated_steps
from pipeline.report import backtest_table, lift_table
from pipeline.runtime.locks import IN_USE

log = logging.getLogger(__name__)

WIDTH = 100
LEGEND = """How to read it: higher is better, and ± is a 95% interval.
  `own`, shown where lists allow repeats, is the items that a user clicked on most days.
  `new to user` and `repeated` score the same list on one kind of click, so a list that is full of
  repeats is low on the first. `cold-start hits` is the share of hits on items with no event yet."""


@click.command()
@config_option
@date_option("The last night. Default: the latest that `evaluation.days` follow.", "--to")
@click.option(
    "--weeks",
    type=click.IntRange(min=1),
    default=4,
    metavar="N",
    help="How many nights, `evaluation.days` apart. Default: 4.",
)
@json_option
def backtest(day: date | None, weeks: int, as_json: bool) -> None:
    """Make past nights' lists, and score them on the days that followed each."""
    from pipeline.experiments import backtest as backtesting
    from pipeline.experiments.backtest_summary import record, summarise

    project = open_project()
    summary = summarise(project, backtesting.backtest(project, day, weeks))
    page = record(project, summary)
    lists = _lists_table(summary["lists"], "a simple list")
    click.echo(json.dumps(summary, indent=2) if as_json else f"{_models_table(summary)}\n\n{lists}")
    log.info("%s\nThe page is %s", LEGEND, page)


def _models_table(summary: dict[str, Any]) -> str:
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


def _lists_table(lists: dict[str, Any], other: str) -> str:
    rows = backtest_table.rows_of(lists, other)
    return f"{as_columns(rows)}\n\n{fill(backtest_table.NOTE, WIDTH)}"


@click.command()
@config_option
@click.argument("other")
@json_option
def preview(other: str, as_json: bool) -> None:
    """Show what the live night's lists would be under the config OTHER. Nothing is changed."""
    from pipeline.experiments import preview as previewing

    found, page = previewing.preview(open_project(), load_config(other))
    click.echo(json.dumps(found, indent=2) if as_json else _preview_text(found))
    log.info("The page, with some users' lists before and after, is %s", page)


def _preview_text(found: dict[str, Any]) -> str:
    rows, movers = [["list", "users", "rows", "changed"]], []
    for name, each in found["lists"].items():
        rows.append(
            [name, f"{each['users']:,}", f"{each['rows']:,}", f"{each['changed_share']:.1%}"]
        )
        for side in (side for side in ("gaining", "losing") if each[side]):
            items = (f"{e['title']} ({e['before']:,} to {e['after']:,} rows)" for e in each[side])
            movers.append(
                fill(f"{name}, {side}: {'; '.join(items)}", WIDTH, subsequent_indent="  ")
            )
    gate = [f"The gate: {found['gate']['status']}."] + [
        f"  {each['check']} {each['status']}: saw {each['seen']}, wanted {each['wanted']}."
        for each in found["gate"]["checks"]
    ]
    parts = [as_columns(rows), "\n".join(movers), "\n".join(gate)]
    if week := found["backtest"]:
        table = _lists_table(week["lists"], "today's config")
        parts.append(f"The lists of {week['date']}, on the clicks up to {found['date']}:\n{table}")
    return "\n\n".join(filter(None, parts))


@click.command()
@config_option
@json_option
def lift(as_json: bool) -> None:
    """Compare the experiment's arms, on the clicks and the money that followed their lists."""
    from pipeline.lift import figures
    from pipeline.lift.tracking import log_lift

    run_undated_steps(project := open_project())
    with project.locks.hold(IN_USE, shared=True):
        found = figures.lift(project, project.latest_day())
    tables = (
        f"{title}\n{as_columns([lift_table.HEADINGS, *rows])}"
        for title, rows in lift_table.tables_of(found).items()
    )
    notes = fill(f"{lift_table.NOTE} {lift_table.split_in_words(found)}", WIDTH)
    text = "\n\n".join([f"From {found['from']} to {found['to']}", *tables, notes])
    click.echo(json.dumps(found, indent=2) if as_json else text)
    log_lift(project, found)
