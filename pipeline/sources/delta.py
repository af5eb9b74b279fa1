"""List the files of a Delta table's newest version. They are then read as any Parquet file is."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from pipeline.errors import InputError
from pipeline.sources.source_file import SourceFile

PHYSICAL_NAME = "delta.columnMapping.physicalName"


def live_files(root: Path, name: str) -> Iterator[SourceFile]:
    try:
        table = DeltaTable(root)
        added = pa.table(table.get_add_actions()).to_pylist()
        masks = pa.table(table.deletion_vectors())
    except (DeltaError, OSError, pa.ArrowException) as error:
        raise InputError(f"{name}: this Delta table cannot be read ({error}).") from None
    kept = {Path(unquote(uri.as_py())).name: mask.values for uri, mask in zip(*masks, strict=True)}
    names = {f.metadata.get(PHYSICAL_NAME, f.name): f.name for f in table.schema().fields}
    for each in added:
        path = root / unquote(each["path"])
        if not path.is_file():
            raise InputError(f"{name}: this Delta table lacks its file {each['path']}.")
        values = dict.fromkeys(names.values()) | {
            names.get(key, key): value for key, value in (each.get("partition") or {}).items()
        }
        own = str(Path(name, unquote(each["path"])))
        yield SourceFile(path, own, ("Delta",), "", "", name, values, names, kept.get(path.name))
