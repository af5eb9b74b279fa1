"""`nightrec init`: look at an export, and write a config that runs on it."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.config.loading import config_from
from pipeline.errors import InputError
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.events import describe_events
from pipeline.onboarding.init.known import files_of_known_set
from pipeline.onboarding.init.sample import take_sample
from pipeline.onboarding.init.snapshots import describe_items, describe_users
from pipeline.project import Project


def init(file: Path, paths: dict[str, str], given: dict[str, Any]) -> Draft:
    """Write a config for each section's source in `paths`. `given` holds the flags, by key."""
    paths = files_of_known_set(paths["events"]) | {k: v for k, v in paths.items() if k != "events"}
    draft = Draft(given)
    draft.set("name", _name(paths["events"]), "of the MLflow experiment and the models")
    draft.set("home", "warehouse", "where tables, reports and models are kept")
    draft.set("timezone", "UTC", "where a day ends, and the zone of times that have no offset")
    for section, path in paths.items():
        draft.set(f"{section}.path", _config_path(file, path))
    project = Project(config_from(_unmapped(draft.content(), paths), file))
    with TemporaryDirectory() as scratch:
        ids = describe_events(draft, take_sample(project, "events", Path(scratch)))
        for section, describe, role in (
            ("items", describe_items, "item"),
            ("users", describe_users, "user"),
        ):
            if section in paths:
                describe(draft, take_sample(project, section, Path(scratch)), ids.get(role, set()))
    if draft.errors:
        raise InputError("\n".join([*draft.found, *draft.errors, "Nothing was written."]))
    config_from(draft.content(), file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(draft.as_yaml(), encoding="utf-8")
    return draft


def _unmapped(content: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    """Cut a config down to what is needed to find and open the sources."""
    roles = {"events": ("user", "item", "time"), "items": ("item",), "users": ("user",)}
    sections = {name: content[name] | {"columns": dict.fromkeys(roles[name], 0)} for name in paths}
    return {key: content[key] for key in ("name", "home", "timezone")} | sections


def _name(path: str) -> str:
    """Name the project after the folder that holds the events."""
    folder = Path(path).absolute() if Path(path).is_dir() else Path(path).absolute().parent
    parts = () if path.startswith("jdbc:") else folder.parts[-3:]
    names = (re.sub(r"[^A-Za-z0-9]+", "-", part).strip("-").lower() for part in reversed(parts))
    return next((name for name in names if name not in ("", "data", "events")), "shop")


def _config_path(file: Path, path: str) -> str:
    """Make a path below the config's folder relative, so that both can move together."""
    if path.startswith("jdbc:"):
        return path
    source = Path(os.path.normpath(Path(path).expanduser().absolute()))
    folder = Path(os.path.normpath(file.parent))
    return str(source.relative_to(folder) if source.is_relative_to(folder) else source)
