"""Tell a folder's tables apart by their columns, and work out what each is for."""

import glob
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pipeline.config import Config
from pipeline.errors import InputError
from pipeline.ingestion.changes import spread
from pipeline.onboarding.init.layout import Layout, layout_of, names_for, says
from pipeline.onboarding.init.sample import unmapped
from pipeline.runtime.places import fits, place_of
from pipeline.sources.discovery import find_files
from pipeline.sources.formats.sniffing import group_by_schema
from pipeline.sources.source_file import SourceFile

NUMBER = r"\d([\d_-]*\d)?"
ACTIONS = ("views", "carts", "wishes")
TELLING = ("visitor", "user", "item", "time", "basket")  # files that agree on these are one table


@dataclass(eq=False)
class Table:
    files: list[tuple[str, str]] = field(default_factory=list)  # a path, and a member of it
    names: list[str] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout)

    def named(self, role: str) -> list[str]:
        return names_for(role, self.names, self.layout)

    @property
    def title(self) -> str:
        """Its first file's name."""
        return PurePosixPath(self.files[0][1] or self.files[0][0]).name

    def is_called(self, kind: str) -> bool:
        """Whether the name of its files, or of a folder that they share, says so."""
        paths = [f"{path}/{member}".rstrip("/") for path, member in self.files]
        names = [self.title, PurePosixPath(os.path.commonpath(paths)).name]
        if re.fullmatch(rf"(part-)?{NUMBER}(\W.*)?", self.title):  # a day's file says nothing
            names.append(PurePosixPath(paths[0]).parent.name)
        return any(says(kind, name.partition(".")[0]) for name in names)

    @property
    def action(self) -> str:
        """What its name says that its rows are, if no column does: views.csv holds no orders."""
        is_typed = self.named("type") or self.named("rating")
        return "" if is_typed else next(filter(self.is_called, ACTIONS), "")

    @property
    def kind(self) -> str:
        """events, lines, orders, items, users or returns; or nothing."""
        if self.is_called("returns"):
            return "returns"
        has_user, has_item = self.named("user") + self.named("visitor"), self.named("item")
        has_time, has_basket = self.named("time") + self.named("year"), self.named("basket")
        if has_item and has_user and has_time:
            return "events"
        if has_basket:
            return "lines" if has_item else "orders" if has_user else ""
        if self.is_called("items") or (has_item and not has_user):
            return "items"
        if self.is_called("users") or (has_user and not has_time and not has_item):
            return "users"
        return "orders" if has_user and not has_item else ""


def tables_in(config: Config, layouts: list[Layout], scratch: Path) -> list[Table]:
    """Files that cannot be read make a table of no kind, and empty ones are in none."""
    source = unmapped(config, "events")
    if source.encoding == "auto":  # any bytes will do for the names that we know
        source = source.model_copy(update={"encoding": "latin-1"})
    alike = defaultdict[str, list[SourceFile]](list)
    for file in find_files(config, source, "events"):
        alike[file.table or re.sub(NUMBER, "*", file.name)].append(file)
    found = defaultdict[object, Table](Table)
    for pattern, files in alike.items():
        for file in spread(files):
            path = str(place_of(config, file.table) if file.table else file.place)
            try:
                groups = group_by_schema(config, [file], source, "events", scratch)
            except InputError:
                found[pattern].files.append((path, ""))
                continue
            for schema, parts in groups.items():
                # JSON has only the fields that its records use, and a workbook may hold notes.
                is_loose = schema.json_paths or parts[0].sheet
                alone = Table([(path, parts[0].member)])
                is_apart = is_loose or alone.is_called("returns") or alone.action
                table = found[(pattern, parts[0].member) if is_apart else schema.columns]
                table.files += [(path, part.member) for part in parts]
                table.names = list(dict.fromkeys([*table.names, *schema.columns]))
    tables = defaultdict[object, Table](Table)
    for each in found.values():
        each.layout = layout_of(layouts, "events", each.names)
        columns = (next(iter(each.named(role)), "").lower() for role in TELLING)
        table = tables[each.kind, each.action, *columns]
        table.files, table.layout = sorted({*table.files, *each.files}), each.layout
        table.names = list(dict.fromkeys([*table.names, *each.names]))
    return list(tables.values())


def location_of(table: Table, tables: list[Table]) -> tuple[str, str | None]:
    """The path, and the members of archives, that find this table alone, later files too."""
    others = [file for each in tables if each is not table for file in each.files]
    paths, members = (sorted(set(each)) for each in zip(*table.files, strict=True))
    if beside := [member for path, member in others if path in paths]:
        outside = [path for path, _ in others if path not in paths]
        return _pattern(paths, outside), _pattern(members, beside)
    return _pattern(paths, [path for path, _ in others]), None


def _pattern(own: list[str], others: list[str]) -> str:
    folder = os.path.commonprefix(own).rpartition("/")[0]  # noqa: RUF071
    while "=" in PurePosixPath(folder).name or re.fullmatch(NUMBER, PurePosixPath(folder).name):
        folder = folder.rpartition("/")[0]  # of one partition, beside which more will come
    start = f"{folder}/" if folder else ""
    names = [glob.escape(each.removeprefix(start)) for each in own]
    first, last = os.path.commonprefix(names), os.path.commonprefix([e[::-1] for e in names])[::-1]  # noqa: RUF071
    patterns = [re.sub(NUMBER, wildcard, names[0]) for wildcard in ("*", "[0-9]*")]
    patterns += [f"{first}*{last}", f"{first}*", names[0]]
    for each in [folder] * bool(folder and others) + [
        glob.escape(start) + each for each in patterns
    ]:
        parts = [*each.split("/"), "**"]
        finds = [p.startswith(f"{each}/") or fits(p.split("/"), parts) for p in (*own, *others)]
        if finds == [True] * len(own) + [False] * len(others):
            return each
    raise InputError(
        f"No pattern tells {own[0]} and the files like it from the others there.\n"
        "Give each kind of file a folder of its own."
    )
