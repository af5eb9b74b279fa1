"""A table's Parquet files: reading them, writing new ones, and checking both."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pipeline.errors import DamageError
from pipeline.runtime.places import (
    Place,
    Url,
    below,
    copy_file,
    fetched,
    listing,
    located,
    replacing,
)
from pipeline.runtime.spark import literal_path, spark_path, spark_schema
from pipeline.tables.batches import ROW_GROUP_ROWS, Batches, row_groups, scan, write, write_rows
from pipeline.tables.bucket_frames import read_frame, write_frame
from pipeline.tables.declarations import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


# Writes a file again, from the first path to the second.
Copier = Callable[[Path, Path], object]
TASK_BYTES = 16 << 20
# Scratch files last only for one load, so they are written the quickest way.
SCRATCH_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    **{f"parquet.enable.dictionary#{name}": "true" for name in ("source_file", "status")},
    "parquet.column.statistics.enabled": "false",
    "parquet.size.statistics.enabled": "false",
    "parquet.page.write-checksum.enabled": "false",
    "parquet.block.row.count.limit": str(ROW_GROUP_ROWS),
}


@dataclass(frozen=True)
class Files:
    """Parquet files of one table under one folder: a committed version, or a staged write."""

    table: Table
    root: Place
    paths: list[Place]
    sizes: Mapping[Place, int] = field(default_factory=dict)  # in bytes, as committed

    def only(self, **partition: Any) -> "Files":
        wanted = {f"{column}={value}" for column, value in partition.items()}
        return replace(
            self, paths=[p for p in self.paths if wanted <= set(below(p, self.root).parts)]
        )

    def damaged(self) -> list[Place]:
        """The files that are missing, as after a vacuum, or not of their committed size."""
        committed = [path for path in self.paths if path in self.sizes]
        if isinstance(self.root, Path) or not committed:
            on_disk = (path for path in committed if isinstance(path, Path))
            return [p for p in on_disk if not p.exists() or p.stat().st_size != self.sizes[p]]
        # One listing costs far less than a request for each file.
        folder = Url.parse(commonprefix([str(path) for path in committed]).rpartition("/")[0])  # noqa: RUF071
        found: dict[Place, int | None] = {folder / k: v.size for k, v in listing(folder).items()}
        return [path for path in committed if found.get(path) != self.sizes[path]]

    def require_intact(self) -> None:
        if damaged := self.damaged():
            raise DamageError(damaged[0], self.table.rebuild)

    def by_partition(self) -> dict[str, list[Place]]:
        """The files under each value of the first partition column."""
        groups: dict[str, list[Place]] = {}
        for path in self.paths:
            value = partition_of(path, self.root)[self.table.partition[0]]
            groups.setdefault(value, []).append(path)
        return groups

    def values(self, column: str) -> list[str]:
        """A partition column's values."""
        return sorted({partition_of(path, self.root)[column] for path in self.paths})

    def frame(self, spark: "SparkSession") -> "DataFrame":
        self.require_intact()
        if not self.paths:
            return spark.createDataFrame([], spark_schema(self.table.schema)).limit(0)
        if isinstance(self.root, Url):
            return read_frame(spark, self._parts(), _batches_of, self.table.schema)
        reader = spark.read.schema(spark_schema(self.table.schema)).option(
            "basePath", spark_path(self.root)
        )
        return reader.parquet(*(literal_path(Path(str(path))) for path in self.paths)).select(
            *self.table.columns
        )

    def _parts(self) -> list["Files"]:
        """Small files go together."""
        parts, size = [replace(self, paths=[], sizes={})], 0
        for path in self.paths:
            if size >= TASK_BYTES:
                parts, size = [*parts, replace(self, paths=[], sizes={})], 0
            parts[-1].paths.append(path)
            size += self.sizes.get(path, TASK_BYTES // 4)
        return parts

    def batches(
        self, spark: "SparkSession", columns: Iterable[str], where: pc.Expression | None = None
    ) -> Batches:
        return scan(spark, self.dataset(), columns, where)

    def may_hold(self, where: pc.Expression) -> bool:
        return any(True for _ in row_groups(self.dataset(), where))

    def dataset(self) -> ds.Dataset:
        self.require_intact()
        partition = pa.schema({name: self.table.columns[name] for name in self.table.partition})
        system, root = located(self.root)
        return ds.dataset(
            [located(path)[1] for path in self.paths],
            self.table.schema,
            "parquet",
            system,
            partitioning=ds.partitioning(partition, flavor="hive"),
            partition_base_dir=root,
        )

    def rows(self) -> list[dict[str, Any]]:
        """Everything in memory: for small tables."""
        return self.dataset().to_table().to_pylist()


def _batches_of(files: Files) -> Iterable[pa.RecordBatch]:
    return files.dataset().to_batches(use_threads=False)


@dataclass(frozen=True)
class Copy:
    """Files to write again, in the same table or in another of the same columns."""

    files: Files
    copier: Copier | None = None  # None: byte for byte
    partition: Mapping[str, str] = field(default_factory=dict)  # the values that `files` lack

    def write(self, table: Table, root: Place) -> None:
        self.files.require_intact()
        for path in self.files.paths:
            values = {**partition_of(path, self.files.root), **self.partition}
            folder = root / "/".join(f"{name}={values[name]}" for name in table.partition)
            target = folder / f"{uuid4().hex}.parquet"
            if self.copier is None:
                copy_file(path, target)
                continue
            with TemporaryDirectory() as scratch, replacing(target) as new:
                self.copier(fetched(path, Path(scratch)), new)


Rows: TypeAlias = "DataFrame | Batches | pa.Table | Iterator[pa.Table] | list[Copy]"


def write_files(table: Table, rows: Rows, root: Place) -> list[Place]:
    if isinstance(rows, list):
        for copy in rows:
            copy.write(table, root)
    elif isinstance(rows, pa.Table):
        return list(
            write_rows(rows.select(table.schema.names).cast(table.schema), root, table.partition)
        )
    elif isinstance(rows, Iterator):
        return [path for part in rows for path in write_files(table, part, root)]
    else:
        from pyspark import RDD

        if isinstance(rows, RDD):
            return write(rows, root, table.partition)
        return write_frame_to(rows.select(*table.columns), table.schema, root, table.partition)
    return _parquet_files(root)


def write_frame_to(
    rows: "DataFrame",
    schema: pa.Schema,
    root: Place,
    partition: tuple[str, ...] = (),
    **options: str,
) -> list[Place]:
    """`options` are for Spark's own writer, which reaches only a disk."""
    if isinstance(root, Url):
        return write_frame(rows, schema, root, partition)
    rows.write.options(**options).partitionBy(*partition).parquet(spark_path(root))
    return _parquet_files(root)


def _parquet_files(root: Place) -> list[Place]:
    return [root / name for name in sorted(listing(root)) if name.endswith(".parquet")]


def footer_of(place: Place) -> pq.FileMetaData:
    system, path = located(place)
    return pq.read_metadata(path, filesystem=system)


def partition_of(path: Place, root: Place) -> dict[str, str]:
    return dict(part.split("=", 1) for part in below(path, root).parts[:-1])


def checked_row_count(table: Table, path: Place) -> int:
    """Compare a file's footer with the declaration: the commit itself checks no schema.

    A column that a file lacks reads as null.
    """
    footer = footer_of(path)
    found = {each.name: _plain(each.type) for each in footer.schema.to_arrow_schema()}
    declared = {name: kind for name, kind in table.columns.items() if name not in table.partition}
    if not found.items() <= declared.items():
        raise TypeError(f"{table.name}: a file holds {found}, but the table is {declared}")
    return int(footer.num_rows)


def _plain(kind: pa.DataType) -> pa.DataType:
    return pa.list_(kind.value_type) if pa.types.is_list(kind) else kind
