"""Write the manual's reference of config keys and tables from their declarations: `make docs`.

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

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from models.config import SequenceConfig
from models.ctr.config import CTRConfig
from models.registry import MODELS
from pipeline.config import Config
from pipeline.config.schema import SOURCES
from pipeline.config.sources import Snapshot, Source
from pipeline.tables.declarations import TABLES

ROOT = Path(__file__).parents[1]
SHARED: list[type[BaseModel]] = [Source, Snapshot, SequenceConfig, CTRConfig]  # listed once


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
    shared = {name for each in bases for name in each.model_fields if name != "columns"}
    return {name: field for name, field in section.model_fields.items() if name not in shared}


def _key(name: str, field: FieldInfo, with_choices: bool = True) -> str:
    is_unset = field.is_required() or field.default in (None, "", [], {})
    default = [] if is_unset else [json.dumps(field.default).strip('"')]
    literals = [get_args(k) for k in _kinds(field.annotation) if get_origin(k) is Literal]
    others = [str(each) for each in (literals or [()])[0] if str(each) not in default]
    is_choice = with_choices and others and not isinstance(field.default, int | dict)
    values = "/".join(default + others if is_choice else default)
    return f"`{name}: {values}`" if default else f"`{name}`" + f" ({values})" * bool(values)


def _keys(section: type[BaseModel], prefix: str = "", skip: tuple[str, ...] = ()) -> Iterator[str]:
    meanings, waiting, inner = _meanings(section), [], []
    for name, field in _own_fields(section).items():
        if name in skip:
            continue
        if (below := _section(field)) and name not in meanings:
            inner += _keys(below, f"{prefix}{name}.")
            continue
        waiting.append(_key(name if waiting else prefix + name, field, prefix != "actions."))
        if name in meanings:
            yield f"- {', '.join(waiting)}. {meanings[name]}"
            waiting = []
    if waiting:
        raise ValueError(f"{section.__name__}: {waiting[-1]} needs a string below it.")
    yield from inner


def config_keys() -> Iterator[str]:
    sections = {n: s for n, f in Config.model_fields.items() if n != "models" and (s := _section(f))}
    yield from ("## Project", "", *_keys(Config, skip=tuple(sections)))
    yield from ("", "## Sources", "", f"For `{'`, `'.join(SOURCES)}`:", "")
    yield from _keys(Source, skip=("columns",))
    yield from ("", "For `items` and `users`:", "", *_keys(Snapshot, skip=("columns",)))
    for name, section in sections.items():
        if name != "user_edges":
            yield from ("", f"## {name}", "", *_keys(section))


def model_settings() -> Iterator[str]:
    shared = {"Every network": SequenceConfig, "PURS and the CTR baselines": CTRConfig}
    for name, section in (shared | {f"`{n}`": entry.config for n, entry in MODELS.items()}).items():
        if name in shared or section not in SHARED:
            file = Path(inspect.getfile(section)).relative_to(ROOT)
            yield f"- [{name}](../{file}): `{'`, `'.join(_own_fields(section))}`"


def tables() -> Iterator[str]:
    listed: dict[str, list[str]] = {}
    for table in TABLES.values():
        within = [name for name, own in listed.items() if set(own) <= set(table.columns)]
        like = max(within, key=lambda name: len(listed[name]), default="")
        more = [column for column in table.columns if column not in listed.get(like, ())]
        columns = ", ".join([f"those of `{like}`"] * bool(like) + more)
        version = f" Format {table.format}." * (table.format > 1)
        yield f"- **`{table.name}`**: {columns}. {table.about}{version}"
        listed[table.name] = list(table.columns)


def written(page: str) -> str:
    """The page, with each part between `<!-- NAME -->` and `<!-- end -->` made anew."""
    parts = {each.__name__: each for each in (config_keys, model_settings, tables)}
    pattern = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda m: m[1] + "\n".join([*parts[m[2]](), m[3]]), page, flags=re.S)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(written(path.read_text(encoding="utf-8")), encoding="utf-8")
