"""The sections for the named lists, and for an experiment on `live`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from models.config import Probability
from models.ranking.rules import MAIN
from pipeline.config.sections import Id, Section


def _usable_name(name: str) -> str:
    """A list's name is also a folder's, and part of a key in Redis."""
    if name == MAIN:
        raise ValueError(f'"{MAIN}" is the name of the list that publish describes; choose another')
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a name is up to 64 letters from a to z, digits, dots, dashes and _")
    return name


ListName = Annotated[Id, AfterValidator(_usable_name)]
Expression = Annotated[str, Field(pattern=r"\S")]


class NamedList(Section):
    items: Literal["new", "seen", "all"] | None = None  # None: as publish.exclude_seen
    k: PositiveInt | None = None  # None: publish.k
    discovery: Probability = 0
    per: Literal["category"] | None = None
    where: Expression | None = None
    boost: Expression | None = None
    pins: list[Id] = []
    rest_days: NonNegativeInt = 0

    def excludes_seen(self, by_default: bool) -> bool:
        return self.items == "new" if self.items else by_default


class Experiment(Section):
    control: str
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    salt: Id = ""
