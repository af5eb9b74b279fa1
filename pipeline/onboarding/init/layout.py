"""Layouts say which column is which in one system's export. `words.yaml` is for any other."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import yaml

from pipeline.config.encodings import decoded
from pipeline.config.sections import Section
from pipeline.errors import InputError

BUILT_IN = Path(__file__).with_name("layouts")
WORDS = yaml.safe_load(Path(__file__).with_name("words.yaml").read_bytes())


class Layout(Section):
    name: str = ""
    section: Literal["events", "items", "users"] = "events"
    has: list[str] = []  # the columns that it is recognised by
    files: dict[Literal["events", "items", "users"], str] = {}  # or the files of its folder
    columns: dict[str, list[str]] = {}  # by role, the likeliest first; with none, there is none
    types: dict[str, Literal["click", "non_click", "ignored"]] = {}
    settings: dict[str, Any] = {}  # by config key


def plain(name: str) -> str:
    """A name or a value without case, spaces and marks. RecBole adds a type to each name."""
    return re.sub(r":(token|float)\w*$|[^\w*]|_", "", name.casefold())


def says(kind: str, value: str) -> bool:
    return bool(re.search(WORDS["values"][kind], plain(value)))


def is_called(name: str, pattern: str) -> bool:
    names = name, name.rpartition(".")[2]
    return any(fnmatchcase(plain(each), plain(pattern)) for each in names)


def names_for(role: str, names: list[str], layout: Layout) -> list[str]:
    """The names that fit the role: the layout's first, and the likeliest."""
    own, never = layout.columns.get(role), ["before*", *WORDS["never"].get(role, [])]
    found = [name for pattern in own or [] for name in names if is_called(name, pattern)]
    for pattern in WORDS["columns"][role] if own != [] else []:
        for name in (each for each in names if is_called(each, pattern)):
            is_sure = "*" not in pattern and "." not in name
            found += [name] * (is_sure or not any(is_called(name, each) for each in never))
    return list(dict.fromkeys(found))


def load_layouts(config_file: Path) -> list[Layout]:
    """The user's own, from `layouts` beside the config, and then the built-in ones."""
    layouts, folders = [], (config_file.with_name("layouts"), BUILT_IN)
    for path in (path for folder in folders for path in sorted(folder.glob("*.y*ml"))):
        try:
            layouts.append(Layout(name=path.stem, **yaml.safe_load(decoded(path.read_bytes()))))
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise InputError(f"{path}: not a layout ({error}).") from None
        if unknown := layouts[-1].columns.keys() - WORDS["columns"].keys():
            raise InputError(f"{path}: {min(unknown)} is none of {', '.join(WORDS['columns'])}.")
    return layouts


def layout_of(layouts: list[Layout], section: str, names: Iterable[str]) -> Layout:
    """Of those that fit, the one that is recognised by the most columns."""
    found = set(map(plain, names))
    fitting = (e for e in layouts if e.section == section and found >= set(map(plain, e.has)))
    return max((e for e in fitting if e.has), key=lambda e: len(e.has), default=Layout())


def files_in_folder(layouts: list[Layout], source: str) -> dict[str, str]:
    folder = Path(source).expanduser()
    for layout in layouts if folder.is_dir() else ():
        found = {section: list(folder.glob(name)) for section, name in layout.files.items()}
        if len(found.get("events", ())) == 1:
            return {section: str(paths[0]) for section, paths in found.items() if len(paths) == 1}
    return {"events": source}
