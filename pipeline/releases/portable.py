"""The copy of nightrec's scoring code that a model version carries.

The copy is a package named after its content. Any number of versions thus load in one process,
whatever else is called `pipeline` or `models` there.
"""

import re
from pathlib import Path

from pipeline.runs.fingerprints import files_fingerprint
from pipeline.runtime.spark import PACKAGE_FOLDERS

PIPELINE, MODELS = PACKAGE_FOLDERS
LOADER = Path(__file__).with_name("pyfunc.py")
CARRIED = [PIPELINE / name for name in ("errors.py", "scoring/arrow.py", "scoring/bundle.py")]


def write_portable_code(folder: Path) -> tuple[Path, Path]:
    """Write the loader and the package that it imports. Returns both."""
    sources = [*CARRIED, *MODELS.rglob("*.py")]
    package = folder / f"nightrec_{files_fingerprint(sources)}"
    targets = {path: package / path.relative_to(MODELS.parent) for path in sources}
    for source, target in (targets | {LOADER: folder / LOADER.name}).items():
        code, name = source.read_text(encoding="utf-8"), package.name
        code = re.sub(r"(?m)^( *from )(pipeline|models)\b", rf"\1{name}.\2", code)
        code = re.sub(
            r"(?m)^( *import )(models\S*)$", rf"\1{name}.\2; from {name} import models", code
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(code, encoding="utf-8")
    return folder / LOADER.name, package
