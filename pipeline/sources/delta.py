"""List the files of a Delta table's newest version. They are then read as any Parquet file is."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from pipeline.errors import InputError
from pipeline.runtime.places import Place, for_delta, listing, store_error
from pipeline.sources.source_file import SourceFile

PHYSICAL_NAME = "delta.columnMapping.physicalName"


def live_files(root: Place, name: str) -> Iterator[SourceFile]:
    try:
        table = DeltaTable(**for_delta(root))
        added = pa.table(table.get_add_actions()).to_pylist()
        masks = pa.table(table.deletion_vectors())
    except (DeltaError, OSError, pa.ArrowException) as error:
        problem = InputError(f"{name}: this Delta table cannot be read ({error}).")
        raise store_error(error) or problem from None
    there = listing(root)
    kept = {Path(unquote(uri.as_py())).name: mask.values for uri, mask in zip(*masks, strict=True)}
    names = {f.metadata.get(PHYSICAL_NAME, f.name): f.name for f in table.schema().fields}
    for each in added:
        if (key := unquote(each["path"])) not in there:
            raise InputError(f"{name}: this Delta table lacks its file {each['path']}.")
        values = dict.fromkeys(names.values()) | {
            names.get(key, key): value for key, value in (each.get("partition") or {}).items()
        }
        own, mask = f"{name}/{key}".removeprefix("./"), kept.get(Path(key).name)
        yield SourceFile(root / key, own, ("Delta",), "", "", name, values, names, mask, there[key])
