"""The copy of nightrec's scoring code that a model version carries.

The copy is a package named after its content. Any number of versions thus load in one process,
whatever else is called `pipeline` or `models` there.
"""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.runs.fingerprints import files_fingerprint
from pipeline.runtime.spark import PACKAGE_FOLDERS

PIPELINE, MODELS = PACKAGE_FOLDERS
LOADER = Path(__file__).with_name("pyfunc.py")
CARRIED = [LOADER, *(PIPELINE / n for n in ("errors.py", "scoring/arrow.py", "scoring/bundle.py"))]
# What loading a version needs, beside that copy.
REQUIREMENTS = (
    "mlflow",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "safetensors",
    "torch",
    "scipy",
    "numba",
    "joblib",
    "tqdm",
    "faiss-cpu",
)


def portable_code(folder: Path) -> dict[str, Any]:
    """Write the loader and the package that it imports. Returns them as MLflow's arguments."""
    sources = [*CARRIED, *MODELS.rglob("*.py")]
    package = folder / f"nightrec_{files_fingerprint(sources)}"
    for source in sources:
        copy_into(package.name, source, package / source.relative_to(MODELS.parent))
    copy_into(package.name, LOADER, folder / LOADER.name)
    return {
        "python_model": str(folder / LOADER.name),
        "code_paths": [str(package)],
        # A local suffix such as +cpu names a build that no index serves.
        "pip_requirements": [f"{p}=={version(p).partition('+')[0]}" for p in REQUIREMENTS],
    }


def copy_into(package: str, source: Path, target: Path) -> None:
    """Copy a module, and point its imports of nightrec at the package."""
    code = source.read_text(encoding="utf-8")
    code = re.sub(r"(?m)^( *from )(pipeline|models)\b", rf"\1{package}.\2", code)
    code = re.sub(
        r"(?m)^( *import )(models\S*)$", rf"\1{package}.\2; from {package} import models", code
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(code, encoding="utf-8")
