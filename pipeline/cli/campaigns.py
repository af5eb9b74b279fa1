"""The commands `lift`, `audience` and `rank`."""

import json
import logging
from typing import Any

import click

from pipeline.cli.options import config_option, json_option, open_project
from pipeline.cli.printing import as_columns
from pipeline.cli.production import raw_option, spreadsheet_option

log = logging.getLogger(__name__)

METRICS = {"listed_clicks": "on listed items", "all_clicks": "in all"}
LONGEST_WAIT_DAYS = 365

to_option = click.option(
    "--to", "target", required=True, metavar="FILE", help="A .csv, .parquet or .jsonl."
)


@click.command()
@config_option
@json_option
def lift(as_json: bool) -> None:
    """Compare the experiment's treatment with its control, on the events that followed."""
    from pipeline.experiments import lift as lifting

    found = lifting.lift(open_project())
    click.echo(json.dumps(found, indent=2) if as_json else _describe(found))


def _describe(found: dict[str, Any]) -> str:
    users, split = found["users"], found["split"]
    rows = [["clicks a user", "treatment", "control", "difference", "lift", "verdict"]]
    for name, label in METRICS.items():
        each = found[name]
        means = (
            "-" if each[arm] is None else f"{each[arm]:.4f}" for arm in ("treatment", "control")
        )
        difference = _within("{:+.4f}", each["difference"], each["interval"])
        rows.append(
            [
                label,
                *means,
                difference,
                _within("{:+.1%}", each["lift"], each["lift_interval"]),
                _verdict(each),
            ]
        )
    standing = (
        "which chance explains"
        if split["ok"]
        else "WHICH CHANCE DOES NOT EXPLAIN: trust no verdict"
    )
    return (
        f"{found['treatment']} ({users['treatment']:,} users) against {found['control']} "
        f"({users['control']:,}), {found['from']} to {found['to']}\n"
        "The 95% intervals hold however often you look.\n\n"
        f"{as_columns(rows)}\n\n"
        f"The control has {split['observed']:.1%} of the users for a share of "
        f"{split['expected']:.1%}, {standing} (p = {split['p_value']:.2g})."
    )


def _within(form: str, value: float | None, interval: list[float] | None) -> str:
    return f"{form} ({form} to {form})".format(value, *interval) if interval else "-"


def _verdict(figures: dict[str, Any]) -> str:
    if not (days := figures["more_days"]):
        return str(figures["verdict"])
    wait = f"about {days} more days" if days <= LONGEST_WAIT_DAYS else "over a year more"
    return f"{figures['verdict']}; needs {wait}"


@click.command()
@config_option
@click.argument("item", required=False)
@click.option("--where", metavar="SQL", help="In place of ITEM: a condition on the item file.")
@click.option("--users", metavar="SQL", help="Only the users of whom this is true, as in a list.")
@click.option("--top", type=click.IntRange(min=1), default=1000, show_default=True)
@to_option
@raw_option
@spreadsheet_option
def audience(
    item: str | None,
    where: str | None,
    users: str | None,
    top: int,
    target: str,
    raw: bool,
    spreadsheet_safe: bool,
) -> None:
    """Write the users who are most likely to take an item, or any item of a kind."""
    import pyarrow.dataset as ds

    from pipeline.experiments import audience as choosing
    from pipeline.export.files import Cells, write_file, writer_of

    cells = Cells.of(raw, spreadsheet_safe)
    writer_of(target, cells)  # refuse a wrong name before the scoring
    chosen = ds.dataset(choosing.audience(open_project(), item, top, where, users))
    log.info("wrote %s users to %s", f"{write_file(chosen, target, cells):,}", target)


@click.command()
@config_option
@click.argument("requests")
@to_option
@raw_option
@spreadsheet_option
def rank(requests: str, target: str, raw: bool, spreadsheet_safe: bool) -> None:
    """Order given items for users, or say what to add to their baskets.

    REQUESTS is a file with the columns request_id, user_id, items and basket, with | between ids.
    Any of the last three may be blank.
    """
    from pipeline.experiments.ranking import ranked_file
    from pipeline.export.files import Cells, write_file, writer_of

    cells = Cells.of(raw, spreadsheet_safe)
    writer_of(target, cells)
    with ranked_file(open_project(), requests) as rows:
        log.info("wrote %s rows to %s", f"{write_file(rows, target, cells):,}", target)
