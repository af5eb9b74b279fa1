"""The flags that commands share."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import click

from pipeline.config import load_config
from pipeline.migration import migrate
from pipeline.project import Project


def _remember_config(context: click.Context, _: click.Parameter, path: str | None) -> None:
    if path:
        context.meta["config"] = path


def _as_date(_: click.Context, __: click.Parameter, moment: datetime | None) -> date | None:
    return moment and moment.date()


config_option = click.option(
    "-c",
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_remember_config,
    help="Default: NIGHTREC_CONFIG, else ./nightrec.yaml.",
)
force_option = click.option("--force", is_flag=True, help="Also redo what is unchanged.")
backfill_option = click.option(
    "--backfill", is_flag=True, help="Leave `live` and the champions as they are."
)
quiet_option = click.option(
    "--allow-quiet", is_flag=True, help="Accept a day with few or no events. The report says so."
)
change_option = click.option(
    "--allow-change",
    is_flag=True,
    help="Accept lists that have changed suddenly. The report says so.",
)
shrink_option = click.option(
    "--allow-shrink", is_flag=True, help="Let ingest drop many of the stored events or users."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be done.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def date_option(
    about: str = "Default: the latest day before today that has an event.",
    flag: str = "--date",
    name: str = "day",
    required: bool = False,
) -> Callable[[Any], Any]:
    kind = click.DateTime(["%Y-%m-%d"])
    return click.option(
        flag,
        name,
        type=kind,
        callback=_as_date,
        required=required,
        metavar="YYYY-MM-DD",
        help=about,
    )


def mode_option(*modes: str) -> Callable[[Any], Any]:
    meanings = {
        "data": "`data` stops after sequences",
        "score": "`score` trains nothing, and uses the newest models that have seen no later event",
        "champion": "`champion` scores a live night with the champions",
    }
    about = "; ".join(meanings[mode] for mode in modes) + "."
    return click.option("--mode", type=click.Choice(["full", *modes]), default="full", help=about)


def given_config() -> str | None:
    return click.get_current_context().meta.get("config")


def load_project(day: date | None = None) -> Project:
    """The project, without a look at its home: for a command that must work when that is down."""
    project = Project(load_config(given_config()))
    project.refuse_future(day)
    return project


def open_project(day: date | None = None) -> Project:
    """The project, with its home in today's format."""
    project = load_project(day)
    migrate(project)
    return project
