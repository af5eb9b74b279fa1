import json
import os
import re
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from models.config import ModelConfig
from models.errors import ModelError

VARIABLE = re.compile(r"\$\{(\w+)\}")


class OwnConfig(ModelConfig):
    """Every key but `class` goes to the class's constructor."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    class_: Annotated[str, Field(alias="class", pattern=r"^\w+(\.\w+)*:\w+$")]

    @property
    def written(self) -> dict[str, Any]:
        """The constructor's arguments as the config has them, which is how they are stored."""
        return self.model_extra or {}

    @property
    def variables(self) -> list[str]:
        return VARIABLE.findall(json.dumps(self.written, default=str))

    @property
    def private_keys(self) -> set[str]:
        """Those that no run may record. Only a number or a flag is sure to be no secret."""
        return {key for key, value in self.written.items() if not isinstance(value, int | float)}

    @property
    def module(self) -> str:
        return self.class_.partition(":")[0]

    def arguments(self) -> dict[str, Any]:
        """With each `${NAME}` filled in from the environment."""
        if missing := [name for name in self.variables if name not in os.environ]:
            raise ModelError(
                f"{self.class_} needs the environment variable {missing[0]}, which is not set."
            )
        return _filled(self.written)


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each) for each in value]
    if isinstance(value, str):
        return VARIABLE.sub(lambda match: os.environ[match[1]], value)
    return value
