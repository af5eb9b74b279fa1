"""Take users out of everything that is stored, and keep them out."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from models.artifacts import ids_of
from pipeline.errors import DamageError
from pipeline.export.followers import catch_up, export_live
from pipeline.maintenance.prune import Retention, remove_weights
from pipeline.project import Project
from pipeline.releases.registry import REPORT_ARTIFACT, Registry
from pipeline.report import without_users
from pipeline.runs import failures
from pipeline.runs.context import Night
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.storage import STAGING
from pipeline.tables.declarations import ERASED, TABLES, Table
from pipeline.tables.delta import Tables
from pipeline.tables.erased import FIELD_ENDS, MALFORMED_ROW, erased_hashes, hash_of
from pipeline.tables.files import Copy

FREE_TEXT = "raw"


def erase(project: Project, user_ids: list[str]) -> Iterator[str]:
    """Erase users, and yield what was done and what still holds them. Safe to run again."""
    tables, hashes = project.tables, {hash_of(id_) for id_ in user_ids}
    with project.locks.hold(IN_USE):
        catch_up(project)
        if new := hashes - erased_hashes(tables):
            rows = [{"user_hash": each, "erased_on": project.today()} for each in sorted(new)]
            tables.append(ERASED, pa.Table.from_pylist(rows, ERASED.schema))
        total = 0
        for table in (table for table in TABLES.values() if table.user_columns):
            count = _erase_rows(tables, table, _rows_of(table, user_ids))
            tables.vacuum(table, days=0)
            total += count
            if count:
                yield f"{table.name}: {count:,} rows"
        if not total:
            yield "No table holds them. Ids are matched byte for byte; these now stay out."
        project.locks.require_held()
        _erase_files(project, hashes)
        try:
            export_live(project)
        finally:  # a store that is down must not keep them in MLflow
            registry = Registry(project)
            _erase_attached_reports(project, registry, hashes)
        yield from _holding_versions(project, registry, set(user_ids))


def _rows_of(table: Table, user_ids: list[str]) -> pc.Expression:
    matches = [pc.field(name).isin(user_ids) for name in table.user_columns if name != FREE_TEXT]
    if FREE_TEXT in table.user_columns:
        pattern = rf"(^|{FIELD_ENDS})({'|'.join(map(re.escape, user_ids))})($|{FIELD_ENDS})"
        in_text = pc.match_substring_regex(pc.field(FREE_TEXT), pattern)
        matches.append(in_text & (pc.field("reason") == MALFORMED_ROW))
    return pc.coalesce(reduce(pc.or_kleene, matches), False)


def _erase_rows(tables: Tables, table: Table, theirs: pc.Expression) -> int:
    files, partitions = tables.files(table), None
    counts = {p: replace(files, paths=[p]).dataset().count_rows(theirs) for p in files.paths}
    if table.partition:
        groups = files.by_partition()
        partitions = [value for value, paths in groups.items() if any(map(counts.get, paths))]
        files = replace(files, paths=[path for value in partitions for path in groups[value]])
    if any(counts.values()):
        rest = Copy(files, partial(_copy_without, theirs))
        tables.write(table, [rest], partitions, tables.note(table))
    return sum(counts.values())


def _copy_without(unwanted: pc.Expression, source: Path, target: Path) -> None:
    with pq.ParquetFile(source) as file, pq.ParquetWriter(target, file.schema_arrow) as writer:
        for batch in file.iter_batches():
            writer.write_batch(batch.filter(~unwanted))


def _erase_files(project: Project, hashes: set[str]) -> None:
    storage = project.storage
    storage.delete(STAGING)
    failures.remove_messages(project)
    for day in project.recorded_days():
        remove_weights(Night(project, day))
    for key in storage.find("reports/*.html"):
        if page := without_users(storage.read(key) or b"", hashes):
            storage.write(key, page)


def _erase_attached_reports(project: Project, registry: Registry, hashes: set[str]) -> None:
    for store in registry.stores_of_reports():
        with project.storage.scratch() as scratch:
            store.download_artifacts(REPORT_ARTIFACT, str(scratch))
            for path in (scratch / REPORT_ARTIFACT).glob("*.html"):
                if page := without_users(path.read_bytes(), hashes):
                    path.write_bytes(page)
                    store.log_artifact(str(path), REPORT_ARTIFACT)


def _holding_versions(project: Project, registry: Registry, user_ids: set[str]) -> Iterator[str]:
    retained = Retention.of(project)
    for each in registry.versions():
        model, version = each.tags["model"], str(each.version)
        known: list[Iterable[str]] = [user_ids]  # a damaged version may hold anyone
        with project.storage.scratch() as scratch, suppress(DamageError):
            stages = registry.fetch(model, version, scratch).glob("*/served")
            known = [ids_of(stage, "users") for stage in stages]
        if any(not user_ids.isdisjoint(ids) for ids in known):
            expiry = retained.expiry(date.fromisoformat(each.tags["date"]), "versions_days")
            is_retained = (model, version) in retained.versions
            needed = ", and it is no longer live or needed for a rollback" if is_retained else ""
            yield (
                f"{each.name} version {version} still holds them: `prune` removes it once the "
                f"night of {expiry} is live{needed}."
            )
