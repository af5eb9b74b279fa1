"""Reading the config file, with errors that name the key."""

import os
from base64 import b64decode
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from models.own.config import OwnConfig
from pipeline.config.encodings import decoded
from pipeline.config.schema import Config
from pipeline.config.sections import key_hint
from pipeline.errors import InputError

CONFIG_VARIABLE = "NIGHTREC_CONFIG"
# The file itself, in base64, for a pod that has no copy of it.
CONTENT_VARIABLE = "NIGHTREC_CONFIG_BASE64"
DEFAULT_FILE = "nightrec.yaml"


class _StrictLoader(yaml.SafeLoader):
    """Refuses a key that is given twice. Plain YAML silently keeps the second."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                problem = f'the key "{key.value}" is given twice'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """Keep an id such as 007 or 010 as text. Plain YAML reads these as 7 and 8."""
        number = self.construct_yaml_int(node)
        return number if str(number) == node.value else node.value


_StrictLoader.add_constructor("tag:yaml.org,2002:int", _StrictLoader.construct_integer)


def load_config(path: str | Path | None = None) -> Config:
    """Read `path`, else the file that NIGHTREC_CONFIG names, else ./nightrec.yaml."""
    file = Path(path).expanduser() if path else named_config()
    try:
        text = decoded(b64decode(os.environ.get(CONTENT_VARIABLE, "")) or file.read_bytes())
        content = yaml.load(text, _StrictLoader)
    except OSError as error:
        raise InputError(
            f"{file}: cannot read the config ({error.strerror}).\n"
            f"Name it with --config or {CONFIG_VARIABLE}, or write one with `nightrec init`."
        ) from None
    except yaml.MarkedYAMLError as error:
        # The line itself is left out: it may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        odd_spaces = {"\t", "\u00a0"} & set(text)
        hint = "\nThe file has tabs or no-break spaces; use plain spaces." if odd_spaces else ""
        raise InputError(f"{file}{line}: not valid YAML ({error.problem}).{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{file}: not valid YAML ({error}).") from None
    return config_from(content, file)


def named_config() -> Path:
    return Path(os.environ.get(CONFIG_VARIABLE) or DEFAULT_FILE).expanduser()


def config_files() -> list[Path]:
    """Where NIGHTREC_CONFIG names a folder: its YAML files, and each subfolder's config."""
    patterns = "[!.]*.yaml", "[!.]*.yml", f"[!.]*/{DEFAULT_FILE}"
    return sorted(file for each in patterns for file in named_config().glob(each))


def config_from(content: Any, file: Path) -> Config:
    config = _validated(content, file, str(file))
    for arm in config.experiment.arms if config.experiment else ():
        config.arms[arm] = _validated(
            config.content_for(arm), file, f"{file}: experiment.arms.{arm}"
        )
    return config


def _validated(content: Any, file: Path, where: str) -> Config:
    try:
        config = Config.model_validate(content)
    except ValidationError as error:
        problems = dict.fromkeys(f"{where}: {_explain(each, content)}" for each in error.errors())
        raise InputError("\n".join(problems)) from None
    config._file = file.absolute()
    return config


def _explain(error: ErrorDetails, content: Any) -> str:
    section: type[BaseModel] | None = Config
    keys: list[str] = []
    known: list[str] = []
    # Past the last section, a location holds the names of a union's branches.
    for part in error["loc"]:
        if section is None or part == "[key]":
            break
        if keys in (["lists"], ["experiment", "arms"]):  # its keys are the user's names
            keys.append(str(part))
            continue
        if isinstance(part, int):
            if keys == ["events"] and isinstance(content["events"], list):
                source = content["events"][part]
                keys[0] += f"[{source.get('name', part) if isinstance(source, dict) else part}]"
            continue
        keys.append(str(part))
        known = list(section.model_fields)
        field = section.model_fields.get(str(part))
        is_own_model = not field and keys[:-1] == ["models"]
        section = OwnConfig if is_own_model else _section_in(field and field.annotation)
    key = ".".join(keys)
    if error["type"] == "extra_forbidden":
        return f'unknown key "{key}". {key_hint(keys[-1], known)}'
    if error["type"] == "missing":
        return f"{key} is required."
    if error["type"] == "model_type":
        return f"{key or 'the file'} must hold keys with values."
    if keys[-1:] == ["name"] and error["type"] == "string_pattern_mismatch":
        return f"{key} must be letters from a to z, digits, dots, dashes and underscores."
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}.".removeprefix(": ")
    private = {"mlflow", "conf", "alerts", "serving", "database", "locks"} & set(keys)
    return f"{key}: {error['msg']}" + ("." if private else f" (found: {error['input']!r}).")


def _section_in(annotation: Any) -> type[BaseModel] | None:
    for option in (annotation, *get_args(annotation)):
        if isinstance(option, type) and issubclass(option, BaseModel):
            return option
    return None
