"""Finding a section's files, and telling whether one has changed."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.config import Config
from pipeline.errors import InputError
from pipeline.fingerprints import fingerprint

# Raise this when a change makes the same file give other rows, so that files are read again.
READER_VERSION = 1


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str  # relative to the config, as tables and messages show it

    def stamp(self, *settings: Any) -> str:
        """Changes with the file or the settings that it is read with, at the cost of one stat."""
        stat = self.path.stat()
        return fingerprint(
            READER_VERSION, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, settings
        )


def find_files(config: Config, section: str) -> list[SourceFile]:
    pattern: str = getattr(config, section).path
    base, exact = config.file.parent, config.resolve(pattern)
    if exact.exists():
        matches = [exact]
    else:
        # Path.glob takes no absolute pattern.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
        matches = [base / match for match in found if not _is_marker(Path(match).name)]
    paths = {Path(os.path.normpath(path)) for match in matches for path in _files_in(match)}
    home = Path(os.path.normpath(config.home_path))
    paths = {path for path in paths if not path.is_relative_to(home) and path != config.file}
    if not paths:
        raise InputError(
            f"{pattern}: no such file (looked for {exact}).\n"
            f"Set {section}.path in {config.file.name}."
        )
    return [SourceFile(path, os.path.relpath(path, base)) for path in sorted(paths)]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = (child for child in path.iterdir() if not _is_marker(child.name))
    return [file for child in children for file in _files_in(child)]


def _is_marker(name: str) -> bool:
    """Hidden files, Hadoop's _SUCCESS and Office's lock files hold no data."""
    return name.startswith((".", "_", "~$"))
