"""Finding the code of a model under `models.NAME.class`."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path

from models.registry import MODELS
from pipeline.config.schema import Config
from pipeline.config.secrets import keep_secret
from pipeline.errors import InputError


def code_folder(config: Config, models: Iterable[str]) -> Path | None:
    """Where these models' modules may lie. A stored version may have left the config."""
    return None if MODELS.keys() >= set(models) else config.file.parent


def import_also_from(folder: Path | None) -> None:
    """After the installed packages, so that no file beside a config can stand in for one."""
    if folder and str(folder) not in sys.path:
        sys.path.append(str(folder))


def prepare_own_models(config: Config) -> None:
    """Let their modules be imported, and keep what they take from the environment out of logs."""
    import_also_from(code_folder(config, config.own_models))
    for settings in config.own_models.values():
        for name in settings.variables:
            keep_secret(os.environ.get(name, ""))


def own_model_digest(config: Config, name: str) -> str | None:
    """Changes with the model's code. None for a model of nightrec's."""
    if (settings := config.own_models.get(name)) is None:
        return None
    if not _spec(settings.module):
        raise InputError(
            f"models.{name}.class: no module is called {settings.module}.\n"
            f"Put its file in {config.file.parent}, or install it."
        )
    digest = sha256()
    for file in sorted(_own_files(settings.module, config.file.parent)):
        digest.update(sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _own_files(module: str, folder: Path) -> set[Path]:
    """The module's whole package, and all that those files import from the folder, in turn."""
    found, waiting = set[Path](), _files_of(module)
    while waiting:
        found.add(file := waiting.pop())
        for name in _imported_by(file):
            if (folder / name).is_dir() or (folder / f"{name}.py").exists():
                waiting |= _files_of(name) - found
    return found


def _files_of(module: str) -> set[Path]:
    if not (spec := _spec(module.partition(".")[0])):
        return set()
    if spec.submodule_search_locations:
        return {file for at in spec.submodule_search_locations for file in Path(at).rglob("*.py")}
    return {Path(spec.origin)} if spec.origin and spec.has_location else set()


def _spec(module: str) -> ModuleSpec | None:
    try:
        return find_spec(module)
    except (ImportError, ValueError):
        return None


def _imported_by(file: Path) -> Iterator[str]:
    """The top-level names."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module, or a fault that training will report
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
