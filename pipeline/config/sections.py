"""What every section of the config shares."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def is_url(text: str) -> bool:
    """Whether a path is in an object store."""
    return text.startswith(("s3://", "gs://"))


def without_login(text: str) -> str:
    if text.startswith(("abfs://", "abfss://")):
        raise ValueError("Azure's storage is not supported; use a folder, s3:// or gs://")
    if is_url(text) and re.search(r"^\w+://[^/]*:[^/]*@|[?&]\w+=", text):
        raise ValueError("a URL holds no credentials or options; they go in the environment")
    return text


Location = Annotated[str, Field(min_length=1), AfterValidator(without_login)]


def _as_id(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, int | str):
        raise ValueError(f"put the id that was read as {given!r} in quotes")
    return str(given)


Id = Annotated[str, BeforeValidator(_as_id)]


def key_hint(unknown: str, known: Collection[str]) -> str:
    close = get_close_matches(unknown.lower(), known, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Known keys: {', '.join(known)}."


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, given: Any) -> Any:
        return {} if given is None else given
