"""The commands `audience` and `rank`."""

import logging

import click

from pipeline.cli.options import config_option, open_project
from pipeline.cli.production import raw_option, spreadsheet_option

log = logging.getLogger(__name__)

to_option = click.option(
    "--to", "target", required=True, metavar="FILE", help="A .csv, .parquet or .jsonl."
)


@click.command()
@config_option
@click.argument("item", required=False)
@click.option("--where", metavar="SQL", help="In place of ITEM: a condition on the item file.")
@click.option("--users", metavar="SQL", help="Only the users of whom this is true, as in a list.")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=1000,
    metavar="N",
    help="How many users. Default: 1000.",
)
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
