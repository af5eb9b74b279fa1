"""Finding the module of a model under `models.NAME.class`."""

import sys
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from models.own.config import OwnConfig
from pipeline.config.schema import Config
from pipeline.errors import InputError


def own_models(config: Config) -> dict[str, OwnConfig]:
    return {n: each for n, each in config.model_settings.items() if isinstance(each, OwnConfig)}


def import_also_from(folder: Path) -> None:
    """After the installed packages, so that no file beside a config can stand in for one."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def own_model_digest(config: Config, name: str) -> str | None:
    """Changes with the module's file. None for a model of nightrec's."""
    if (settings := own_models(config).get(name)) is None:
        return None
    try:
        spec = find_spec(settings.module)
    except ImportError:
        spec = None
    if not (spec and spec.origin and spec.has_location):
        raise InputError(
            f"models.{name}.class: no module is called {settings.module}.\n"
            f"Put its file in {config.file.parent}, or install it."
        )
    return sha256(Path(spec.origin).read_bytes()).hexdigest()
