"""Stamp a source's event files, to tell whether one has changed since it was read."""

from pathlib import Path
from typing import Any

from pipeline.config import Config
from pipeline.config.sources import Events
from pipeline.ingestion.entries import Entries, Stamp
from pipeline.runs.fingerprints import fingerprint
from pipeline.sources.discovery import find_files
from pipeline.sources.source_file import READER_VERSION, SourceFile


def stamp_files(
    config: Config, source: Events, files: list[SourceFile], known: Entries
) -> dict[str, Stamp]:
    """Only the files whose size or times have changed are opened."""
    settings, stamps = event_settings(config, source), {}
    read_with = fingerprint(READER_VERSION, settings)
    for file in files:
        state, old = file.stamp(settings), Stamp.of(known.get(file.name))
        is_same = old.state == state and old.content
        stamps[file.name] = old if is_same else Stamp(state, file.content(), read_with)
    return stamps


def event_settings(config: Config, source: Events) -> Any:
    """All that decides which rows an event file gives, beside the file."""
    clicks = config.clicks
    types = clicks.types_of("click", "non_click"), clicks.types_of("ignored")
    joined = [  # in a bucket, the content would cost a download each night
        file.content() if isinstance(file.place, Path) else file.stamp()
        for section, each in source.lookups().items()
        for file in find_files(config, each, section)
    ]
    return source.name, source.reading(), clicks.scale, types, config.timezone, joined
