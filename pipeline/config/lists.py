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
    items: Literal["new", "seen", "all"] | None = None
    """`seen` means clicked. Unset: as `publish.exclude_seen`."""
    k: PositiveInt | None = None
    """Unset: `publish.k`."""
    discovery: Probability = 0
    """From 0 to 1."""
    per: Literal["category"] | None = None
    """A list for each category, with no category cap; at most 1,000 rows a user."""
    where: Expression | None = None
    """A condition on the item file. An item that it lacks fails."""
    boost: Expression | None = None
    """An expression. Each chance is multiplied by its value over the median; a blank counts as the
    median."""
    pins: list[Id] = []
    """Ids that lead the list, whatever `where`, `rest_days` and the category cap say."""
    rest_days: NonNegativeInt = 0
    """Leave out what it showed the user in so many days, unless they clicked it."""

    def excludes_seen(self, by_default: bool) -> bool:
        return self.items == "new" if self.items else by_default


class Experiment(Section):
    control: str
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    salt: Id = ""
    """[A control group](lists.md#experiments)."""
