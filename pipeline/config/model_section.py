"""The section `models`: a key for each of nightrec's models, and any for the user's own."""

import re
from typing import Any, Self

from pydantic import ConfigDict, Field, create_model, model_validator

from models.own.config import OwnConfig
from models.registry import MODELS
from pipeline.config.pods import written_secrets
from pipeline.config.sections import Section, key_hint

# Labels that stand beside the models' names, in a backtest, a comparison or the blend's weights.
RESERVED_NAMES = ("own", "champion", "challenger", "ranker", "trends")


class _OwnModels(Section):
    """Any name but nightrec's own is of a model with a `class`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OwnConfig] = Field(init=False)

    @model_validator(mode="before")
    @classmethod
    def _names_are_usable(cls, given: Any) -> Any:
        for name in given.keys() - MODELS.keys() if isinstance(given, dict) else ():
            if not (isinstance(given[name], dict) and "class" in given[name]):
                raise ValueError(
                    f'unknown key "models.{name}". {key_hint(str(name), MODELS)} '
                    "A model of your own needs a class"
                )
            if not re.fullmatch("[a-z][a-z0-9_]*", str(name)) or name in RESERVED_NAMES:
                raise ValueError(
                    f'"{name}" cannot name a model; use small letters, digits and underscores, '
                    f"and none of {', '.join(RESERVED_NAMES)}"
                )
        return given

    @model_validator(mode="after")
    def _no_secret_is_written(self) -> Self:
        for name, each in self.__pydantic_extra__.items():
            if key := next(written_secrets(each.written, f"models.{name}"), None):
                raise ValueError(
                    f"{key} holds a secret, which every version of the model would store; "
                    "write ${NAME} to take it from the environment"
                )
        return self


_fields: dict[str, Any] = {name: (entry.config, None) for name, entry in MODELS.items()}
Models = create_model("Models", __base__=_OwnModels, **_fields)
