"""The command `init`. Each flag stands for a config key, and overrides the guess at it."""

import logging
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
import yaml

from pipeline.cli.options import config_option, given_config
from pipeline.config.loading import CONFIG_VARIABLE, DEFAULT_FILE
from pipeline.config.sources import DATE_ORDERS, FORMATS
from pipeline.errors import InputError

ROLES: tuple[str, ...] = (
    "user",
    "item",
    "time",
    "clock",
    "rating",
    "type",
    "id",
    "order",
    "basket",
)
ROLES += ("visitor", "title", "category")
# Each flag's key, and what click needs to know of it.
FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    **{role: (f"events.columns.{role}", {"metavar": "NAME|POSITION"}) for role in ROLES},
    "format": ("events.format", {"type": click.Choice(get_args(FORMATS))}),
    "separator": ("events.separator", {}),
    "encoding": ("events.encoding", {}),
    "sheet": ("events.sheet", {}),
    "time-format": ("events.time_format", {"metavar": "PATTERN"}),
    "date-order": ("events.date_order", {"type": click.Choice(get_args(DATE_ORDERS))}),
    "where": ("events.where", {"metavar": "SQL", "multiple": True}),
    "undo": ("events.undo", {"metavar": "SQL"}),
    "value": ("events.value", {"metavar": "SQL"}),
    "items-where": ("items.where", {"metavar": "SQL", "multiple": True}),
    "members": ("events.members", {"metavar": "GLOB"}),
    "table": ("events.database.table", {}),
    "threshold": ("clicks.threshold", {"type": float}),
    "scale": ("clicks.scale", {"type": (float, float), "metavar": "LOW HIGH"}),
    "timezone": ("timezone", {}),
    "name": ("name", {}),
}


def _flags(command: Callable[..., None]) -> Callable[..., None]:
    for flag, (key, settings) in reversed(FLAGS.items()):
        command = click.option(f"--{flag}", help=f"Sets {key}.", **settings)(command)
    return command


@click.command()
@config_option
@click.argument("source")
@click.option("--items", metavar="FILE", help="The item file.")
@click.option("--users", metavar="FILE", help="The user file.")
@_flags
@click.option("--header/--no-header", default=None, help="Sets events.header.")
@click.option(
    "--means", multiple=True, metavar="TYPE=click|non_click|ignored", help="Sets an event type."
)
@click.option("--set", "others", multiple=True, metavar="KEY=VALUE", help="Sets any other key.")
@click.option("--force", is_flag=True, help="Replace a config that is there.")
def init(
    source: str,
    items: str | None,
    users: str | None,
    header: bool | None,
    means: tuple[str, ...],
    others: tuple[str, ...],
    force: bool,
    **flags: Any,
) -> None:
    """Look at SOURCE, and write a config that runs.

    SOURCE is a file, glob or jdbc: URL of events, or a folder, which may hold several of a shop's
    tables and sources.
    `--rating none`, and likewise --type and --id, leaves a column unmapped.
    --where may be given several times.
    """
    from pipeline.onboarding.init import init as write_config

    named = given_config() or os.environ.get(CONFIG_VARIABLE)
    file = Path(named or DEFAULT_FILE).expanduser()
    if file.exists() and not force:
        raise InputError(
            f"{file} is there already.\nReplace it with --force, or name another with --config."
        )
    given: dict[str, Any] = {}
    for flag, (key, _) in FLAGS.items():
        if (value := flags[flag.replace("-", "_")]) not in (None, ()):
            given[key] = _value(flag, value)
    if header is not None:
        given["events.header"] = header
    if means:
        given["clicks.types"] = {name.strip().lower(): each for name, each in map(_pair, means)}
    given |= {key: _as_yaml(text) for key, text in map(_pair, others)}
    paths = {"events": source, "items": items, "users": users}
    logging.getLogger("pipeline").setLevel(logging.WARNING)  # its trial is no ingest
    try:
        draft = write_config(file.absolute(), {k: path for k, path in paths.items() if path}, given)
    except InputError as error:
        named_flags = [
            f"--{flag}" for flag, (key, _) in FLAGS.items() if "." in key and key in str(error)
        ]
        hint = f" The flags for those keys: {', '.join(named_flags)}." * bool(named_flags)
        raise InputError(f"{error}{hint}") from None
    notes = [f"  {warning}" for warning in draft.warnings]
    notes = ["", "Please check", *notes] if notes else []
    flag = f" -c {shlex.quote(str(file))}" if named else ""
    onward = f"Next: nightrec run{flag}\nOr first try it on past weeks: nightrec backtest{flag}"
    click.echo("\n".join([*draft.found, *notes, "", f"Wrote {file}. {onward}"]))


def _value(flag: str, given: Any) -> Any:
    if flag in ROLES:
        return None if given == "none" else int(given) if given.isdecimal() else given
    if flag.endswith("where"):
        return given[0] if len(given) == 1 else " AND ".join(f"({each})" for each in given)
    return list(given) if isinstance(given, tuple) else given


def _pair(text: str) -> tuple[str, str]:
    key, sign, value = text.partition("=")
    if not (key and sign):
        raise click.BadParameter(f'"{text}" is not of the form KEY=VALUE.')
    return key, value


def _as_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return text
