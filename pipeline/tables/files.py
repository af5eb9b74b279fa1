"""A table's Parquet files: reading them, writing new ones, and checking both."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pipeline.errors import DamageError
from pipeline.runtime.spark import literal_path, spark_path, spark_schema
from pipeline.tables.batches import Batches, row_groups, scan, write, write_rows
from pipeline.tables.declarations import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


# Writes a file again, from the first path to the second.
Copier = Callable[[Path, Path], object]


@dataclass(frozen=True)
class Files:
    """Parquet files of one table under one folder: a committed version, or a staged write."""

    table: Table
    root: Path
    paths: list[Path]
    sizes: Mapping[Path, int] = field(default_factory=dict)  # in bytes, as committed

    def only(self, **partition: Any) -> "Files":
        wanted = {f"{column}={value}" for column, value in partition.items()}
        paths = [path for path in self.paths if wanted <= set(path.relative_to(self.root).parts)]
        return replace(self, paths=paths)

    def damaged(self) -> list[Path]:
        """The files that are missing, as after a vacuum, or not of their committed size."""
        committed = (path for path in self.paths if path in self.sizes)
        return [p for p in committed if not p.exists() or p.stat().st_size != self.sizes[p]]

    def require_intact(self) -> None:
        if damaged := self.damaged():
            raise DamageError(damaged[0], self.table.rebuild)

    def by_partition(self) -> dict[str, list[Path]]:
        """The files under each value of the first partition column."""
        groups: dict[str, list[Path]] = {}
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
        reader = spark.read.schema(spark_schema(self.table.schema)).option(
            "basePath", spark_path(self.root)
        )
        return reader.parquet(*map(literal_path, self.paths)).select(*self.table.columns)

    def batches(
        self, spark: "SparkSession", columns: Iterable[str], where: pc.Expression | None = None
    ) -> Batches:
        return scan(spark, self.dataset(), columns, where)

    def may_hold(self, where: pc.Expression) -> bool:
        return any(True for _ in row_groups(self.dataset(), where))

    def dataset(self) -> ds.Dataset:
        self.require_intact()
        partition = pa.schema({name: self.table.columns[name] for name in self.table.partition})
        return ds.dataset(
            [str(path) for path in self.paths],
            self.table.schema,
            "parquet",
            partitioning=ds.partitioning(partition, flavor="hive"),
            partition_base_dir=str(self.root),
        )

    def rows(self) -> list[dict[str, Any]]:
        """Everything in memory: for small tables."""
        return self.dataset().to_table().to_pylist()


@dataclass(frozen=True)
class Copy:
    """Files to write again, in the same table or in another of the same columns."""

    files: Files
    copier: Copier = shutil.copyfile
    partition: Mapping[str, str] = field(default_factory=dict)  # the values that `files` lack

    def write(self, table: Table, root: Path) -> None:
        self.files.require_intact()
        for path in self.files.paths:
            values = {**partition_of(path, self.files.root), **self.partition}
            folder = root.joinpath(*(f"{name}={values[name]}" for name in table.partition))
            folder.mkdir(parents=True, exist_ok=True)
            self.copier(path, folder / f"{uuid4().hex}.parquet")


Rows: TypeAlias = "DataFrame | Batches | pa.Table | list[Copy]"


def write_files(table: Table, rows: Rows, root: Path) -> list[Path]:
    if isinstance(rows, list):
        for copy in rows:
            copy.write(table, root)
    elif isinstance(rows, pa.Table):
        return list(
            write_rows(rows.select(table.schema.names).cast(table.schema), root, table.partition)
        )
    else:
        from pyspark import RDD

        if isinstance(rows, RDD):
            return write(rows, root, table.partition)
        rows.select(*table.columns).write.partitionBy(*table.partition).parquet(spark_path(root))
    return sorted(root.rglob("*.parquet"))


def partition_of(path: Path, root: Path) -> dict[str, str]:
    return dict(part.split("=", 1) for part in path.relative_to(root).parts[:-1])


def checked_row_count(table: Table, path: Path) -> int:
    """Compare a file's footer with the declaration: the commit itself checks no schema."""
    footer = pq.read_metadata(path)
    found = {each.name: _plain(each.type) for each in footer.schema.to_arrow_schema()}
    declared = {name: kind for name, kind in table.columns.items() if name not in table.partition}
    if {name: declared[name] for name in table.added} | found != declared:
        raise TypeError(f"{table.name}: a file holds {found}, but the table is {declared}")
    return int(footer.num_rows)


def _plain(kind: pa.DataType) -> pa.DataType:
    return pa.list_(kind.value_type) if pa.types.is_list(kind) else kind
