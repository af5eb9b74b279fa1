"""Find a section's source files, and tell whether one has changed."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from xxhash import xxh3_128

from pipeline.config import Config
from pipeline.config.schema import SOURCES
from pipeline.errors import InputError
from pipeline.runs.fingerprints import fingerprint
from pipeline.sources.entries import Entries, Stamp

# Raise this when a change makes the same file give other rows, so that files are read again.
READER_VERSION = 1
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Hidden files, Hadoop's _SUCCESS, Office's locks, notes, and copies that are still under way.
NO_DATA = re.compile(
    r"[._].*|~\$.*|(readme|licen[cs]e)(\..*)?|thumbs\.db|desktop\.ini|.*\.(tmp|part|partial|crdownload)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str  # relative to the config, as tables and messages show it

    @property
    def folder_values(self) -> list[tuple[str, str | None]]:
        """Hive's partitions: each folder above the file that is called name=value."""
        pairs = (unquote(part).partition("=") for part in Path(self.name).parts[:-1])
        return [
            (name, None if value == HIVE_NULL else value) for name, sign, value in pairs if sign
        ]

    def stamp(self, *settings: Any) -> str:
        """A digest of the file's size and times, and of the settings that it is read with."""
        stat = self.path.stat()
        state = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return fingerprint(READER_VERSION, *state, settings)

    def content(self) -> str:
        """A digest of the bytes, and of the folders that add columns to them."""
        with self.path.open("rb") as file:
            digest = hashlib.file_digest(file, xxh3_128)
        return fingerprint(digest.hexdigest(), self.folder_values)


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
    """The settings that decide which rows an event file gives."""
    clicks = config.clicks
    types = clicks.types_of("click", "non_click"), clicks.types_of("ignored")
    reading = config.events.model_dump(exclude={"path", "database"})
    return reading, clicks.scale, types, config.timezone


def find_files(config: Config, section: str) -> list[SourceFile]:
    pattern: str = getattr(config, section).path
    base, exact = config.file.parent, config.resolve(pattern)
    if exact.exists():
        matches = [exact]
    else:
        # Path.glob takes no absolute pattern.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
        matches = [base / match for match in found if not NO_DATA.fullmatch(Path(match).name)]
    # As text: with thousands of files, Path's methods would be most of a quiet night's ingest.
    home = os.path.normpath(config.home_path) + os.sep
    paths = {path for match in matches for path in _files_in(os.path.normpath(match))}
    paths = {path for path in paths if not path.startswith(home)} - {str(config.file)}
    if not paths:
        raise InputError(
            f"{pattern}: no such file (looked for {exact}).\n"
            f"Set {section}.path in {config.file.name}."
        )
    if section == "events":  # the other sections' files may lie in the same folder
        others = (getattr(config, name) for name in SOURCES[1:])
        paths -= {os.path.normpath(config.resolve(other.path)) for other in others if other}
    below = os.path.normpath(base) + os.sep
    return [
        SourceFile(
            Path(p), p.removeprefix(below) if p.startswith(below) else os.path.relpath(p, base)
        )
        for p in sorted(paths)
    ]


def _files_in(path: str) -> Iterator[str]:
    if not Path(path).is_dir():
        yield path
        return
    for child in os.scandir(path):
        if not NO_DATA.fullmatch(child.name):
            yield from _files_in(child.path) if child.is_dir() else [child.path]
