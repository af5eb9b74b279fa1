"""`nightrec init`: look at an export, and write a config that runs on it."""

import os
import re
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.config.loading import config_from
from pipeline.config.sections import is_url
from pipeline.errors import InputError
from pipeline.onboarding.init.dialect import describe_files, with_encodings
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.events import describe_events
from pipeline.onboarding.init.folder import tables_in
from pipeline.onboarding.init.ids import describe_persons
from pipeline.onboarding.init.layout import Layout, files_in_folder, load_layouts
from pipeline.onboarding.init.plan import Keys, plan_of
from pipeline.onboarding.init.sample import Column, Sample, take_sample
from pipeline.onboarding.init.shop import (
    describe_charges,
    describe_shop,
    describe_stock,
    doubt_giants,
)
from pipeline.onboarding.init.snapshots import describe_items, describe_users
from pipeline.onboarding.init.trial import try_out
from pipeline.project import Project

REQUIRED = {"events": ("user", "item", "time"), "items": ("item",), "users": ("user",)}
JOINED = ("items", "users", "events.orders")  # whose files the folder may turn out to hold


def init(
    file: Path, paths: dict[str, str], given: dict[str, Any], keeps_ids: bool = False
) -> Draft:
    """Write a config for each section's source in `paths`. `given` holds the flags, by key."""
    layouts, draft = load_layouts(file), Draft(given, keeps_ids)
    paths = (
        paths
        | files_in_folder(layouts, paths["events"])
        | {k: v for k, v in paths.items() if k != "events"}
    )
    draft.set("name", _name(paths["events"]), "of the MLflow experiment and the models")
    draft.set("home", "warehouse", "where tables, reports and models are kept")
    draft.set("timezone", "UTC", "where a day ends, and the zone of times that have no offset")
    for section, path in paths.items():
        draft.set(f"{section}.path", _config_path(file, path))
    if draft.get("items.path") == draft.get("events.path") and not _has_keys(given, "items."):
        del draft.lines["items.path"]
        draft.found.append("The item file is the log itself, so its lines describe the items.")
    with TemporaryDirectory() as folder:
        try:
            _describe(draft, file, layouts, Path(folder))
        except InputError as error:
            draft.errors.append(str(error))
    if draft.errors:
        raise InputError("\n".join([*draft.found, *draft.errors, "Nothing was written."]))
    config_from(draft.content(), file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(draft.as_yaml(), encoding="utf-8")
    return draft


def _describe(draft: Draft, file: Path, layouts: list[Layout], scratch: Path) -> None:
    def sample_of(own: Draft, section: str) -> Sample:
        def take() -> Sample:
            project = Project(config_from(_unmapped(own.content()), file), home=scratch / "home")
            return take_sample(project, section, layouts, scratch)

        return with_encodings(own, take)

    parts = _sources(draft, file, layouts, scratch)
    sections = [name for name in ("items", "users") if draft.get(f"{name}.path")]
    snapshots = {name: sample_of(parts[0], name) for name in sections}
    ids = {"items": set[str](), "users": set[str]()}
    users, has_quantities = list[Column](), False
    for earlier, part in pairwise([draft, *parts]):
        part.lines["timezone"] = earlier.lines["timezone"]  # all sources share it
        part.lines |= {k: v for k, v in earlier.lines.items() if k == "users.encoding"}
        sample = describe_files(part, sample_of(part, "events"), "events")
        roles = describe_events(part, sample)
        if part.errors:
            break
        ids["items"] |= roles["item"].values.keys()
        ids["users"] |= describe_persons(part, sample, roles, snapshots.get("users"))
        users.append(roles["user"])
        has_quantities |= bool(sample.named("quantity"))
    for part in (each for each in parts if each is not draft):
        draft.adopt(part)
    for name in () if draft.errors else sections:
        describe = describe_items if name == "items" else describe_users
        describe(draft, describe_files(draft, snapshots[name], name), ids[name])
    if draft.errors:
        return
    clicks, items = try_out(draft, file, scratch)
    if draft.errors:
        return
    describe_shop(draft, clicks, has_quantities)
    describe_charges(draft, clicks, items)
    doubt_giants(draft, clicks[clicks.source == (parts[0].source or "events")], users[0])
    if "items" in snapshots:
        describe_stock(draft, clicks, items)
    if len(parts) > 1 and draft.warnings:
        draft.warnings.append(
            f"Flags such as --user are for {parts[0].source}. For another source, give its key: "
            f"--set 'events[{parts[1].source}].columns.user=NAME'."
        )


def _sources(draft: Draft, file: Path, layouts: list[Layout], scratch: Path) -> list[Draft]:
    """A draft for each source of events in the folder; if there is only one, the draft itself."""

    def locate(own: Draft, section: str, keys: Keys) -> Draft:
        for key, value in keys.items():
            own.set(
                f"{section}.{key}", _config_path(file, value) if key.endswith("path") else value
            )
        if "columns.basket" in keys:  # so that no guess replaces it
            own.given.setdefault("events.columns.basket", keys["columns.basket"])
        return own

    if draft.get("events.path").startswith("jdbc:"):
        return [draft]
    unplaced = tuple(f"{name}." for name in JOINED if not draft.get(f"{name}.path"))
    given = {k: v for k, v in draft.given.items() if "[" not in k and not k.startswith(unplaced)}
    plain = Draft(given, lines=draft.lines)
    config = config_from(_unmapped(plain.content()), file)
    sources, snapshots = plan_of(draft, tables_in(config, layouts, scratch))
    for section, keys in snapshots.items():
        locate(draft, section, keys)
    known = tuple(f"events[{name}]." for name in sources if len(sources) > 1)
    if unknown := [key for key in draft.given if "[" in key and not key.startswith(known)]:
        raise InputError(
            f"--set {unknown[0]}: no such source (found: {', '.join(known) or 'events.'})."
        )
    if len(sources) == 1:
        return [locate(draft, "events", *sources.values())]
    del draft.lines["events.path"]
    draft.found.append(f"{len(sources)} sources of events: {', '.join(sources)}")
    return [
        locate(draft.of_source(name, is_first=not number), "events", keys)
        for number, (name, keys) in enumerate(sources.items())
    ]


def _has_keys(given: dict[str, Any], prefix: str) -> bool:
    return any(key.startswith(prefix) for key in given)


def _unmapped(content: dict[str, Any]) -> dict[str, Any]:
    """Cut a config down to what is needed to find and open the sources."""
    kept = {
        key: content[key]
        for key in content
        if key in ("name", "home", "locks", "mlflow", "timezone", "spark")
    }
    for section in REQUIRED.keys() & content.keys():
        own = {
            k: v for k, v in content[section].items() if k not in ("features", "encoder", "type")
        }
        basket = {"basket": own.get("columns", {}).get("basket")} if "orders" in own else {}
        kept[section] = own | {"columns": dict.fromkeys(REQUIRED[section], 0) | basket}
    return kept


def _name(path: str) -> str:
    """Name the project after the folder that holds the events."""
    folder = Path(path).absolute() if Path(path).is_dir() else Path(path).absolute().parent
    parts = () if path.startswith("jdbc:") else folder.parts[-3:]
    names = (re.sub(r"[^A-Za-z0-9]+", "-", part).strip("-").lower() for part in reversed(parts))
    return next((name for name in names if name not in ("", "data", "events")), "shop")


def _config_path(file: Path, path: str) -> str:
    """Make a path below the config's folder relative, so that both can move together."""
    if path.startswith("jdbc:") or is_url(path):
        return path
    source = Path(os.path.normpath(Path(path).expanduser().absolute()))
    folder = Path(os.path.normpath(file.parent))
    return str(source.relative_to(folder) if source.is_relative_to(folder) else source)
