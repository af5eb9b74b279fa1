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
from pipeline.registry.releases import rollback_targets, servings
from pipeline.serving import export_live
from pipeline.step9_report import REPORT_ARTIFACT, without_users
from pipeline.tables.declarations import ERASED, RECOMMENDATIONS, TABLES, Table
from pipeline.tables.store import Files, Store
from pipeline.upkeep.erased import FIELD_ENDS, MALFORMED_ROW, erased_hashes, hash_of
from pipeline.upkeep.prune import Retained, remove_weights
from pipeline.upkeep.rollback import lists_of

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
            rows += store.files(ERASED).rows()
            store.write(ERASED, pa.Table.from_pylist(rows, ERASED.schema))
        served = servings(store)[-1:] + rollback_targets(store)  # the live night is the next target
        targets = [each for each in served if lists_of(store, each)]
        total = 0
        for table in TABLES.values():
            if table.user_columns:
                theirs = _rows_of(table, user_ids)
                count = _erase_rows(store, table, theirs)
                needed = [each.lists_version for each in targets if table is RECOMMENDATIONS]
                clean = [v for v in needed if _is_clean(store.files(table, v), theirs)]
                store.vacuum(table, 0, clean)
                total += count
                if count:
                    yield f"{table.name}: {count:,} rows"
        if not total:
            yield "No table holds them. Ids are matched byte for byte; these now stay out."
        for lost in (each for each in targets if not lists_of(store, each)):
            yield f"{lost.date} has been rebuilt since it was live, and is no rollback target now."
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


def _is_clean(files: Files, theirs: pc.Expression) -> bool:
    return files.exist() and not files.dataset().count_rows(theirs)


def _erase_rows(store: Store, table: Table, theirs: pc.Expression) -> int:
    files, partitions = store.files(table), None
    counts = {p: replace(files, paths=[p]).dataset().count_rows(theirs) for p in files.paths}
    if table.partition:
        groups = files.by_partition()
        partitions = [value for value, paths in groups.items() if any(map(counts.get, paths))]
        files = replace(files, paths=[path for value in partitions for path in groups[value]])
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
            is_retained = (model, version) in retained.versions
            needed = ", and it is no longer live or needed for a rollback" if is_retained else ""
            yield (
                f"{each.name} version {version} still holds them: `prune` removes it once the "
                f"night of {expiry} is live{needed}."
            )
