"""The flags that commands share."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import click

from pipeline.config import load_config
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


def date_option(
    about: str = "Default: the latest day before today that has an event.",
) -> Callable[[Any], Any]:
    kind = click.DateTime(["%Y-%m-%d"])
    return click.option(
        "--date", "day", type=kind, callback=_as_date, metavar="YYYY-MM-DD", help=about
    )


def given_config() -> str | None:
    return click.get_current_context().meta.get("config")


def open_project(day: date | None = None) -> Project:
    project = Project(load_config(given_config()))
    project.refuse_future(day)
    return project
