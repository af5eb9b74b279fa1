"""Merge small loads, so that a night costs the same after years of daily files.

Merged rows take the newest `load` among them. Each merge is one commit that changes no other value,
and the views then follow as they do after any load, so a kill leaves nothing to undo.
"""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from pipeline.histories.clicks import clicks_view
from pipeline.histories.days import days_view
from pipeline.histories.incremental import update_view
from pipeline.project import Project
from pipeline.tables import batches
from pipeline.tables.declarations import COPIES, EVENTS, INT, LOGINS, REJECTS
from pipeline.tables.files import Files, footer_of


def compact_loads(project: Project, dry_run: bool) -> Iterator[str]:
    """Merge, and yield a line for each table that had small files. No ingest may be running."""
    tables = project.tables
    for table in (EVENTS, COPIES, REJECTS, LOGINS):
        groups = [group for group in _small_loads(tables.files(table)) if len(group.paths) > 1]
        if groups:
            count = sum(len(group.paths) for group in groups)
            yield f"{table.name}: {count:,} small files, by merging them into {len(groups):,}"
        for group in () if dry_run else groups:
            loads = sorted(map(int, group.by_partition()))
            rows = group.dataset().to_table().drop_columns("load")
            merged = batches.with_constants(rows, load=pa.scalar(loads[-1], INT))
            tables.write(table, merged, loads, tables.note(table))
    if not dry_run:
        update_views(project)


def update_views(project: Project) -> None:
    """Have `days` and `clicks`, where they exist, follow the newest events. It needs no Spark."""
    tables = project.tables
    if (version := tables.version(EVENTS)) < 0:
        return
    for view in (days_view(project.config), clicks_view(project.config)):
        with project.locks.hold(f"table-{view.table.name}"):
            if tables.path(view.table).exists():
                update_view(project, view, version, spark=False)


def _small_loads(files: Files) -> Iterator[Files]:
    """Group neighbouring loads, up to the rows of one batch: that is all that is in memory."""
    files.require_intact()
    group, rows, loads = replace(files, paths=[]), 0, files.by_partition()
    for load in sorted(loads, key=int):
        count = sum(footer_of(path).num_rows for path in loads[load])
        if rows + count > batches.TASK_ROWS:
            yield group
            group, rows = replace(files, paths=[]), 0
        if count <= batches.TASK_ROWS:
            group.paths.extend(loads[load])
            rows += count
    yield group
