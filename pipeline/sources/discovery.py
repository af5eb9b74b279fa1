"""Find a section's source files, and tell whether one has changed."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.config import Config
from pipeline.config.schema import SOURCES
from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.runs.fingerprints import fingerprint
from pipeline.sources.delta import live_files
from pipeline.sources.entries import Entries, Stamp
from pipeline.sources.source_file import READER_VERSION, SourceFile

# Hidden files, Hadoop's _SUCCESS, Office's locks, notes, and copies that are still under way.
NO_DATA = re.compile(
    r"[._].*|~\$.*|(readme|licen[cs]e)(\..*)?|thumbs\.db|desktop\.ini|.*\.(tmp|part|partial|crdownload)",
    re.IGNORECASE,
)


def stamp_files(config: Config, files: list[SourceFile], known: Entries) -> dict[str, Stamp]:
    """Stamp event files. Only those whose size or times have changed are opened."""
    settings, stamps = event_settings(config), {}
    read_with = fingerprint(READER_VERSION, settings)
    for file in files:
        state, old = file.stamp(settings), Stamp.of(known.get(file.name))
        is_same = old.state == state and old.content
        stamps[file.name] = old if is_same else Stamp(state, file.content(), read_with)
    return stamps


def event_settings(config: Config) -> Any:
    """All that decides which rows an event file gives, beside the file."""
    clicks, orders = config.clicks, config.events.orders
    types = clicks.types_of("click", "non_click"), clicks.types_of("ignored")
    joined = orders and [file.content() for file in find_files(config, orders, "events.orders")]
    return config.events.reading(), clicks.scale, types, config.timezone, joined


def find_files(config: Config, source: Source, section: str) -> list[SourceFile]:
    return find_files_and_tables(config, source, section)[0]


def find_files_and_tables(
    config: Config, source: Source, section: str
) -> tuple[list[SourceFile], list[str]]:
    """The files, and the names of the Delta tables that any lie in, also deleted ones."""
    paths = _matches(config, source.path)
    if section == "events":  # the other sections' files may lie in the same folder
        for other in (config.events.orders, *(getattr(config, name) for name in SOURCES[1:])):
            paths -= _matches(config, other.path) if other and other.path != source.path else set()
    if not paths:
        raise InputError(
            f"{source.path}: no such file (looked for {config.resolve(source.path)}).\n"
            f"Set {section}.path in {config.file.name}."
        )
    below = os.path.normpath(config.file.parent) + os.sep

    def name_of(path: str) -> str:
        return path.removeprefix(below) if path.startswith(below) else os.path.relpath(path, below)

    # A Delta table's folder also holds files whose rows were deleted.
    folders = {Path(each) for each in {path.rpartition(os.sep)[0] for path in paths}}
    above = {each for folder in folders for each in (folder, *folder.parents)}
    files, roots = [], [each for each in above if os.access(each / "_delta_log", os.F_OK)]
    for root in roots:
        files += [f for f in live_files(root, name_of(str(root))) if str(f.path) in paths]
        paths = {path for path in paths if not path.startswith(f"{root}{os.sep}")}
    files += [SourceFile(Path(path), name_of(path)) for path in paths]
    return sorted(files, key=lambda file: str(file.path)), [name_of(str(root)) for root in roots]


def _matches(config: Config, pattern: str) -> set[str]:
    """Paths as text: with thousands of files, Path's methods would be most of a quiet ingest."""
    base, matches = config.file.parent, [config.resolve(pattern)]
    if not matches[0].exists():
        # Path.glob takes no absolute pattern.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
        matches = [base / match for match in found if not NO_DATA.fullmatch(Path(match).name)]
    home = os.path.normpath(config.home_path) + os.sep
    paths = {path for match in matches for path in _files_in(os.path.normpath(match))}
    return {path for path in paths if not path.startswith(home)} - {str(config.file)}


def _files_in(path: str) -> Iterator[str]:
    if not Path(path).is_dir():
        yield path
        return
    for child in os.scandir(path):
        if not NO_DATA.fullmatch(child.name) or (child.is_dir() and "=" in child.name):
            yield from _files_in(child.path) if child.is_dir() else [child.path]
