"""Find a source's files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.config import Config
from pipeline.config.sections import is_url
from pipeline.config.sources import Events, Source
from pipeline.errors import InputError
from pipeline.runtime.places import Listed, Url, fits, listing, place_of, store_error
from pipeline.sources.delta import live_files
from pipeline.sources.source_file import SourceFile

# Hidden files, Hadoop's _SUCCESS, Office's locks, notes, and copies that are still under way.
NO_DATA = re.compile(
    r"[._].*|~\$.*|(readme|licen[cs]e)(\..*)?|thumbs\.db|desktop\.ini|.*\.(tmp|part|partial|crdownload)",
    re.IGNORECASE,
)

# The files that a pattern finds, and the Delta tables that they lie in.
Matches = tuple[dict[str, Listed | None], list[str]]


def find_files(config: Config, source: Source, section: str) -> list[SourceFile]:
    return find_files_and_tables(config, source, section)[0]


def find_files_and_tables(
    config: Config, source: Source, section: str
) -> tuple[list[SourceFile], list[str]]:
    """The files, and the names of the Delta tables that any lie in, also deleted ones."""
    paths, roots = _matches(config, source.path)
    # The files of other sources may lie in the folder of these events.
    for other in config.all_sources() if isinstance(source, Events) else ():
        if other.path != source.path and not other.database:
            theirs, their_roots = _matches(config, other.path)
            if not isinstance(other, Events) or theirs.keys() < paths.keys():
                paths = {path: each for path, each in paths.items() if path not in theirs}
                roots = [root for root in roots if root not in their_roots]
    if not paths:
        raise InputError(
            f"{source.path}: no such file (looked for {place_of(config, source.path)}).\n"
            f"Set {section}.path in {config.file.name}."
        )
    below = os.path.normpath(config.file.parent) + os.sep

    def name_of(path: str) -> str:
        is_plain = path.startswith(below) or is_url(path)
        return path.removeprefix(below) if is_plain else os.path.relpath(path, below)

    # A Delta table's folder also holds files whose rows were deleted.
    files = []
    for root in roots:
        live = live_files(place_of(config, root), name_of(root))
        files += [file for file in live if str(file.place) in paths]
        paths = {path: each for path, each in paths.items() if not path.startswith(f"{root}/")}
    files += [SourceFile(place_of(config, p), name_of(p), listed=each) for p, each in paths.items()]
    sharing = [each for each in config.events if each.path == source.path]
    if isinstance(source, Events) and source in sharing[1:]:  # each reading needs its own name
        files = [replace(file, name=f"{file.name} ({source.name})") for file in files]
    return sorted(files, key=lambda file: str(file.place)), list(map(name_of, roots))


def _folders_above(paths: Iterable[str]) -> set[str]:
    folders = {path.rpartition("/")[0] for path in paths}
    return {
        each[: slash.start()]
        for each in folders
        for slash in re.finditer(r"(?<![:/])/", f"{each}/")
    }


def _has_log(folder: Url) -> bool:
    try:
        return bool(listing(folder / "_delta_log", recursive=False))
    except OSError as error:
        if isinstance(store_error(error), InputError):  # the role may read only its own prefix
            return False
        raise


def _in_bucket(config: Config, pattern: str) -> Matches:
    start = Url.parse(re.sub(r"[^/]*[*?\[].*", "", pattern))
    rest = [part for part in Url.parse(pattern).key.removeprefix(start.key).split("/") if part]
    home = f"{Url.parse(config.home)}/" if is_url(config.home) else "/"
    is_one = not rest and start.is_file()
    # A listing must not page through `home`, as that of s3://shop/orders-*.csv would.
    is_narrowed = home.startswith(f"{start}/") and rest[:1] not in ([], ["**"])
    listed = {} if is_one else listing(start, recursive=not is_narrowed)
    for top in [key for key in listed if is_narrowed and fits([key], rest[:1])]:
        if listed[top].size is None:
            listed |= {f"{top}/{key}": each for key, each in listing(start / top).items()}
    found: dict[str, Listed | None] = {str(start): None} if is_one else {}
    for key, each in listed.items():
        *folders, name = parts = key.split("/")
        is_data = not any(map(NO_DATA.fullmatch, [name, *(f for f in folders if "=" not in f)]))
        is_wanted = each.size is not None and is_data and fits(parts, [*rest, "**"])
        if is_wanted and not (url := str(start / key)).startswith(home):
            found[url] = each
    above = _folders_above(found)
    inside = {str((start / key).parent) for key in listed if f"/{key}".endswith("/_delta_log")}
    outside = (each for each in above if str(start).startswith(f"{each}/") and "=" not in each)
    return found, [*(inside & above), *(each for each in outside if _has_log(Url.parse(each)))]


def _matches(config: Config, pattern: str) -> Matches:
    """Paths as text: with thousands of files, Path's methods would be most of a quiet ingest."""
    if is_url(pattern):
        return _in_bucket(config, pattern)
    base, matches = config.file.parent, [config.resolve(pattern)]
    if not matches[0].exists():
        _require_readable_folders(base, Path(pattern).expanduser())
        # Path.glob takes no absolute pattern.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
        matches = [base / match for match in found if not NO_DATA.fullmatch(Path(match).name)]
    home = os.path.normpath(config.home_path) + os.sep
    every = {path for match in matches for path in _files_in(os.path.normpath(match))}
    paths = [path for path in every - {str(config.file)} if not path.startswith(home)]
    roots = [each for each in _folders_above(paths) if os.access(f"{each}/_delta_log", os.F_OK)]
    return dict.fromkeys(paths), roots


def _require_readable_folders(base: Path, pattern: Path) -> None:
    """Raise for a folder that a pattern must search and cannot, as `glob` passes over it."""
    for part in (p for p in (pattern, *pattern.parents) if re.search(r"[*?[]", str(p))):
        for folder in glob.glob(f"{part.parent}/", root_dir=base, recursive=True):  # noqa: PTH207
            if Path(folder).name != "lost+found":
                os.scandir(base / folder).close()


def _files_in(path: str) -> Iterator[str]:
    if not Path(path).is_dir():
        yield path
        return
    for child in os.scandir(path):
        if not NO_DATA.fullmatch(child.name) or (child.is_dir() and "=" in child.name):
            yield from _files_in(child.path) if child.is_dir() else [child.path]
