"""Write the manual's commands, config keys and tables from their declarations: `make docs`.

A key is explained by the string below it, which also covers the keys above that have none.
"""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from models.config import DataSize, ModelConfig, SequenceConfig, TrainingConfig
from models.ctr.config import CTRConfig
from models.registry import MODELS
from models.ssept.config import SSEPTConfig
from pipeline.cli import cli
from pipeline.config import Config
from pipeline.config.lists import ListSettings
from pipeline.config.schema import SOURCES
from pipeline.config.sources import Snapshot, Source
from pipeline.tables.declarations import TABLES

ROOT = Path(__file__).parents[1]
USUAL_LOG = DataSize(users=10_000, items=10_000, clicks=1_000_000, horizon_days=7)
# Their keys are listed once, and not for each subclass.
SHARED: list[type[BaseModel]] = [
    Source,
    Snapshot,
    ListSettings,
    TrainingConfig,
    SequenceConfig,
    CTRConfig,
]


def _kinds(annotation: Any) -> Iterator[Any]:
    yield annotation
    for each in () if get_origin(annotation) is Literal else get_args(annotation):
        yield from _kinds(each)


def _section(field: FieldInfo) -> type[BaseModel] | None:
    classes = (k for k in _kinds(field.annotation) if isinstance(k, type) and not get_origin(k))
    return next((kind for kind in classes if issubclass(kind, BaseModel)), None)


@cache
def _meanings(section: type[BaseModel]) -> dict[str, str]:
    body = ast.parse(inspect.getsource(section)).body[0].body  # type: ignore[attr-defined]
    return {
        ast.unparse(key.target): " ".join(ast.literal_eval(below.value).split())
        for key, below in pairwise(body)
        if isinstance(key, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _own_fields(section: type[BaseModel]) -> dict[str, FieldInfo]:
    bases = [each for each in SHARED if issubclass(section, each) and each is not section]
    shared = {name for each in bases for name in each.model_fields}
    shared -= set(inspect.get_annotations(section))
    return {name: field for name, field in section.model_fields.items() if name not in shared}


def _key(name: str, field: FieldInfo, value: Any, with_choices: bool) -> str:
    default = [] if value in (None, "", [], {}) else [json.dumps(value).strip('"')]
    literals = [get_args(k) for k in _kinds(field.annotation) if get_origin(k) is Literal]
    others = [str(each) for each in (literals or [()])[0] if str(each) not in default]
    is_choice = with_choices and not {int, str} & set(_kinds(field.annotation))
    values = "/".join(default + others if is_choice else default)
    return f"`{name}: {values}`" if default else f"`{name}`" + f" ({values})" * bool(values)


def _keys(
    section: type[BaseModel], prefix: str = "", skip: tuple[str, ...] = (), values: Any = None
) -> Iterator[str]:
    meanings, waiting, inner = _meanings(section), list[str](), list[str]()
    for name, field in _own_fields(section).items():
        if name in skip:
            continue
        if (below := _section(field)) and name not in meanings:
            inner += _keys(below, f"{prefix}{name}.")
            continue
        value = getattr(values, name, None if field.is_required() else field.default)
        waiting.append(_key(name if waiting else prefix + name, field, value, prefix != "actions."))
        if name in meanings:
            yield f"- {', '.join(waiting)}. {meanings[name]}"
            waiting = []
    if waiting:
        raise ValueError(f"{section.__name__}: {waiting[-1]} needs a string below it.")
    yield from inner


def config_keys() -> Iterator[str]:
    sections = {
        n: s for n, f in Config.model_fields.items() if n != "models" and (s := _section(f))
    }
    yield from ("## Project", "", *_keys(Config, skip=tuple(sections)))
    yield from ("", "## Sources", "", f"For `{'`, `'.join(SOURCES)}`:", "")
    yield from _keys(Source, skip=("columns",))
    yield from ("", "For `items` and `users`:", "", *_keys(Snapshot, skip=("columns",)))
    for name, section in sections.items():
        if name != "user_edges":
            yield from ("", f"## {name}", "", *_keys(section))


def model_settings() -> Iterator[str]:
    shared: dict[str, type[ModelConfig]] = {
        "Every network, with SSE-PT's defaults": TrainingConfig,
        "All but `spr`": SequenceConfig,
        "PURS and the CTR baselines": CTRConfig,
    }
    for name, section in (shared | {f"`{n}`": entry.config for n, entry in MODELS.items()}).items():
        if name in shared or section not in SHARED:
            file = Path(inspect.getfile(section)).relative_to(ROOT)
            example = SSEPTConfig if issubclass(SSEPTConfig, section) else section
            keys = _keys(section, values=example().sized_for(USUAL_LOG))
            others = [] if example is SSEPTConfig else _other_defaults(section)
            yield from ("", f"**[{name}](../{file})**", "", *keys, *others)


def _other_defaults(section: type[ModelConfig]) -> Iterator[str]:
    """Where a model differs from what is listed for the keys that it shares."""
    own, ssept, ctr = (
        e().sized_for(USUAL_LOG).model_dump() for e in (section, SSEPTConfig, CTRConfig)
    )
    above = ctr if section not in SHARED and issubclass(section, CTRConfig) else ssept
    shared = (name for name in own if name not in _own_fields(section))
    if others := [f"`{name}: {own[name]}`" for name in shared if own[name] != above[name]]:
        yield f"- Other defaults: {', '.join(others)}."


def tables() -> Iterator[str]:
    listed: dict[str, list[str]] = {}
    for table in TABLES.values():
        within = [
            name for name, own in listed.items() if len(own) > 9 and {*own} <= {*table.columns}
        ]
        like = max(within, key=lambda name: len(listed[name]), default="")
        more = [column for column in table.columns if column not in listed.get(like, ())]
        columns = ", ".join([f"those of `{like}`"] * bool(like) + more)
        version = f" Format {table.format}." * (table.format > 1)
        yield f"- **`{table.name}`**: {columns}. {table.about}{version}"
        listed[table.name] = list(table.columns)


def commands() -> Iterator[str]:
    for name, command in sorted(cli.commands.items()):
        context = click.Context(command, info_name=name)
        usage = " ".join(["nightrec", name, *command.collect_usage_pieces(context)[1:]])
        yield from (f"## {name}", "", f"`{usage}`", "", inspect.cleandoc(command.help or ""), "")
        options = (each for each in command.params if isinstance(each, click.Option))
        flags = (each.get_help_record(context) for each in options if each.name != "config")
        if lines := [f"- `{flag}`. {about}".strip() for flag, about in filter(None, flags)]:
            yield from (*lines, "")


def written(page: str) -> str:
    """The page, with each part between `<!-- NAME -->` and `<!-- end -->` made anew."""
    parts = {each.__name__: each for each in (commands, config_keys, model_settings, tables)}
    pattern = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda m: m[1] + "\n".join([*parts[m[2]](), m[3]]), page, flags=re.S)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(written(path.read_text(encoding="utf-8")), encoding="utf-8")
