"""Take users out of everything that is stored, and keep them out."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.export.followers import catch_up, export_live
from pipeline.ingestion.logins import only_visitors
from pipeline.maintenance.log_lines import blank_log_lines
from pipeline.maintenance.prune import remove_weights
from pipeline.maintenance.uploads import abort_uploads
from pipeline.project import Project
from pipeline.releases.erased_users import erase_from_bundles
from pipeline.releases.registry import REPORT_ARTIFACT, Registry
from pipeline.releases.stored_bundle import HALF_UPLOADED
from pipeline.report import without_users
from pipeline.runs import failures
from pipeline.runs.context import Night
from pipeline.runtime.locks import IN_USE
from pipeline.runtime.places import Url
from pipeline.runtime.storage import STAGING
from pipeline.tables.declarations import LOGINS, TABLES, Table
from pipeline.tables.delta import Tables
from pipeline.tables.erased import FIELD_ENDS, MALFORMED_ROW, add_erased
from pipeline.tables.erasure_key import hash_of
from pipeline.tables.files import Copy
from pipeline.tables.log_statistics import remove_statistics

FREE_TEXT = "raw"
# Half-written files, and a cache of each user's metrics.
LEFTOVERS = ("**/.*.partial", f"mlflow/**/{HALF_UPLOADED}", "nights/*/user-metrics-*")


def erase(project: Project, user_ids: list[str]) -> Iterator[str]:
    """Erase users with their visitors, and yield what was done. Safe to run again."""
    with project.locks.hold(IN_USE):
        catch_up(project)
        visitors = _visitors_of(project.tables, user_ids)
        user_ids = [*user_ids, *visitors]
        hashes = {hash_of(id_) for id_ in user_ids}
        add_erased(project.tables, user_ids, project.today())
        if visitors:
            yield f"visitors: {len(visitors):,}"
        yield from _erase_from_tables(project.tables, user_ids)
        project.locks.require_held()
        _erase_files(project, hashes)
        if lines := blank_log_lines(project.config.home_path, user_ids):
            yield f"logs: {lines:,} lines"
        # The logins go late: an erasure that was cut short finds the visitors by them.
        if count := _erase_table(project.tables, LOGINS, user_ids):
            yield f"{LOGINS.name}: {count:,} rows"
        # A service that is down must not keep them in the others.
        with ExitStack() as afterwards:
            afterwards.callback(abort_uploads, project.storage.path(""))
            afterwards.callback(export_live, project)
            versions = _erase_from_mlflow(project, hashes)
        if versions:
            yield f"model versions: {versions:,}"


def _visitors_of(tables: Tables, user_ids: list[str]) -> list[str]:
    """Shared devices too, whose browsing may be theirs."""
    logins = tables.files(LOGINS).dataset().to_table(["visitor_id"], _rows_of(LOGINS, user_ids))
    return only_visitors(tables, logins["visitor_id"].to_pylist())


def _erase_from_tables(tables: Tables, user_ids: list[str]) -> Iterator[str]:
    total = 0
    for table in (each for each in TABLES.values() if each.user_columns and each is not LOGINS):
        count = _erase_table(tables, table, user_ids)
        total += count
        if count:
            yield f"{table.name}: {count:,} rows"
    if not total:
        yield "No table holds them. Ids are matched byte for byte; these now stay out."


def _erase_table(tables: Tables, table: Table, user_ids: list[str]) -> int:
    count = _erase_rows(tables, table, _rows_of(table, user_ids))
    tables.vacuum(table, days=0)
    remove_statistics(tables.path(table))
    return count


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
    for pattern in LEFTOVERS:
        for key in storage.find(pattern):
            storage.delete(key)
    failures.remove_messages(project)
    for day in project.recorded_days():
        remove_weights(Night(project, day))
    for key in storage.find("reports/*.html"):
        if page := without_users(storage.read(key) or b"", hashes):
            storage.write(key, page)


def _erase_from_mlflow(project: Project, hashes: set[str]) -> int:
    """Counts the versions that held an erased user."""
    registry = Registry(project)
    _erase_attached_reports(project, registry, hashes)
    count = erase_from_bundles(project, registry.all_bundles())
    root = registry.client.get_experiment(registry.experiment_id).artifact_location
    if root.startswith("s3://"):
        abort_uploads(Url.parse(root), os.environ.get("MLFLOW_S3_ENDPOINT_URL"))
    return count


def _erase_attached_reports(project: Project, registry: Registry, hashes: set[str]) -> None:
    for store in registry.stores_of_reports():
        with project.storage.scratch() as scratch:
            store.download_artifacts(REPORT_ARTIFACT, str(scratch))
            for path in (scratch / REPORT_ARTIFACT).glob("*.html"):
                if page := without_users(path.read_bytes(), hashes):
                    path.write_bytes(page)
                    store.log_artifact(str(path), REPORT_ARTIFACT)
