"""Take users out of everything that is stored, and keep them out."""

import logging
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.files import read_json, replacing
from pipeline.night import Night
from pipeline.project import Project
from pipeline.serving import export_live
from pipeline.step9_report import REPORT_ARTIFACT, without_users
from pipeline.tables.declarations import ERASED, TABLES, Table
from pipeline.tables.store import Store
from pipeline.upkeep.erased import FIELD_ENDS, erased_hashes, hash_of
from pipeline.upkeep.prune import Retained, remove_weights

if TYPE_CHECKING:
    from pipeline.registry.tracking import Registry

log = logging.getLogger(__name__)

FREE_TEXT = "raw"


def erase(project: Project, user_ids: list[str]) -> Iterator[str]:
    """Yields what was done, and what still holds the users. Safe to run again after a kill."""
    from pipeline.registry.tracking import Registry

    store, hashes = project.store, {hash_of(id_) for id_ in user_ids}
    with store.in_use(alone=True):
        if new := hashes - erased_hashes(store):
            rows = [{"user_hash": each, "erased_on": project.today()} for each in sorted(new)]
            store.write(
                ERASED, pa.Table.from_pylist(store.files(ERASED).rows() + rows, ERASED.schema)
            )
        total = 0
        for table in TABLES.values():
            if table.user_columns:
                total += (count := _erase_rows(store, table, user_ids))
                store.vacuum(table, days=0, keep=[])
                yield from [f"{table.name}: {count:,} rows"] * bool(count)
        if not total:
            yield "No table holds them. Ids are matched byte for byte; these now stay out."
        _erase_files(project, hashes)
        export_live(project)
        registry = Registry(project)
        _erase_attached_reports(project, registry, hashes)
        yield from _holding_versions(project, registry, set(user_ids))


def _erase_rows(store: Store, table: Table, user_ids: list[str]) -> int:
    spelled = "|".join(map(re.escape, user_ids))
    in_text = rf"(^|{FIELD_ENDS})({spelled})($|{FIELD_ENDS})"
    matches = (
        pc.match_substring_regex(pc.field(name), in_text)
        if name == FREE_TEXT
        else pc.field(name).isin(user_ids)
        for name in table.user_columns
    )
    theirs, files = pc.coalesce(reduce(pc.or_kleene, matches), False), store.files(table)
    counts = {
        path: replace(files, paths=[path]).dataset().count_rows(theirs) for path in files.paths
    }
    partitions = None
    if table.partition:
        groups = {k: v for k, v in files.by_partition().items() if any(counts[path] for path in v)}
        files, partitions = (
            replace(files, paths=[p for v in groups.values() for p in v]),
            list(groups),
        )
    if any(counts.values()):
        with store.staged(table, files, partial(_copy_without, theirs)) as staged:
            store.commit(staged, partitions, store.note(table))
    return sum(counts.values())


def _copy_without(unwanted: pc.Expression, source: Path, target: Path) -> None:
    with pq.ParquetFile(source) as file, pq.ParquetWriter(target, file.schema_arrow) as writer:
        for batch in file.iter_batches():
            writer.write_batch(batch.filter(~unwanted))


def _erase_files(project: Project, hashes: set[str]) -> None:
    home = project.store.home
    for folder in (project.store.staging, home / "failures"):  # a failure may quote a source row
        shutil.rmtree(folder, ignore_errors=True)
    for day in project.recorded_days():
        remove_weights(Night(project, day))
    for path in home.glob("reports/*.html"):
        _erase_from_report(path, hashes)


def _erase_from_report(path: Path, hashes: set[str]) -> bool:
    page = path.read_text(encoding="utf-8")
    if (cleaned := without_users(page, hashes)) != page:
        with replacing(path) as partial_file:
            partial_file.write_text(cleaned, encoding="utf-8")
    return cleaned != page


def _erase_attached_reports(project: Project, registry: "Registry", hashes: set[str]) -> None:
    client = registry.client
    for run_id in registry.runs_with_reports():
        with project.store.scratch() as scratch:
            client.download_artifacts(run_id, REPORT_ARTIFACT, str(scratch))
            for path in (scratch / REPORT_ARTIFACT).glob("*.html"):
                if _erase_from_report(path, hashes):
                    client.log_artifact(run_id, str(path), REPORT_ARTIFACT)


def _holding_versions(project: Project, registry: "Registry", user_ids: set[str]) -> Iterator[str]:
    retained = Retained.of(project)
    for each in registry.versions():
        model, version = each.tags["model"], str(each.version)
        with project.store.scratch() as scratch:
            folder = registry.fetch_bundle(model, version, scratch / model)
            known = [read_json(path)["ids"] for path in folder.glob("*/served/users.json")]
        if any(not user_ids.isdisjoint(ids) for ids in known):
            expiry = retained.expiry(date.fromisoformat(each.tags["date"]), "versions_days")
            needed = ", and it is no longer live or needed for a rollback" * (
                (model, version) in retained.versions
            )
            yield (
                f"{each.name} version {version} still holds them: `prune` removes it once the "
                f"night of {expiry} is live{needed}."
            )
