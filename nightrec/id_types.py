"""Tables hold ids as text. This gives them back the types that they have in the caller's frames."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type

from pipeline.api import Frame, frame_file
from pipeline.config import Config

# The columns that hold each role's ids, alone or in a list.
ID_COLUMNS = {"user": ["user_id"], "item": ["item_id", "related_id", "item_ids", "reason_item_ids"]}


def with_given_id_types(rows: Frame, config: Config) -> Any:
    """Cast the id columns, and return the same kind of frame."""
    names = rows.column_names if isinstance(rows, pa.Table) else list(rows.columns)
    for role, columns in ID_COLUMNS.items():
        if (kind := _given_type(config, role)) is None:
            continue
        similar = ["similar_id"] if columns[0] in names else []
        for name in set(columns + similar).intersection(names):
            rows = _cast(rows, name, pa.list_(kind) if name.endswith("ids") else kind)
    return rows


def _given_type(config: Config, role: str) -> pa.DataType | None:
    """The numeric type of the role's ids in the frames; None unless they are numbers in all."""
    kinds = []
    snapshot = f"{role}s", getattr(config, f"{role}s")
    for name, source in (*(("events", each) for each in config.events), snapshot):
        if source is None:
            continue
        if config.resolve(source.path) != (file := frame_file(config.file, name)):
            return None
        schema = pq.read_schema(file)
        kind = dict(zip(schema.names, schema.types, strict=True)).get(getattr(source.columns, role))
        if not (kind and _is_number(kind)):
            return None
        kinds.append(kind)
    return pa.unify_schemas(
        [pa.schema({"id": kind}) for kind in kinds], promote_options="permissive"
    ).types[0]


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _cast(rows: Frame, name: str, kind: pa.DataType) -> Frame:
    if isinstance(rows, DataFrame):
        return rows.withColumn(name, rows[name].cast(from_arrow_type(kind)))
    if isinstance(rows, pd.DataFrame):
        return rows.assign(**{name: pa.array(rows[name]).cast(kind).to_pandas()})
    return rows.set_column(rows.column_names.index(name), name, rows[name].cast(kind))
