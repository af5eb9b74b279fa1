from typing import Annotated, Any

from pydantic import ConfigDict, Field

from models.config import ModelConfig


class OwnConfig(ModelConfig):
    """Every key but `class` goes to the class's constructor."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    class_: Annotated[str, Field(alias="class", pattern=r"^\w+(\.\w+)*:\w+$")]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def module(self) -> str:
        return self.class_.partition(":")[0]
