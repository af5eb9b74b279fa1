"""The sections for the lists, their markets, and an experiment on them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from models.config import Probability
from models.ranking.rules import MAIN
from models.registry import BLEND
from pipeline.config.sections import Id, Section


def _usable_name(name: str) -> str:
    """A list's name is also a folder's, and part of a key in Redis."""
    if name == MAIN:
        raise ValueError(f'"{MAIN}" is the name of the list that publish describes; choose another')
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a name is up to 64 letters from a to z, digits, dots, dashes and _")
    return name


def section_of(name: str) -> str:
    """Where a list's keys are in the config."""
    return "publish" if name == MAIN else f"lists.{name}"


ListName = Annotated[Id, AfterValidator(_usable_name)]
Expression = Annotated[str, Field(pattern=r"\S")]


Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class ListSettings(Section):
    items: Literal["new", "seen", "due", "all"] | None = None
    """`seen` means clicked, and `due` [about to run out](lists.md#running-low). Unset: as
    `publish.exclude_seen`."""
    k: PositiveInt | None = None
    """Unset: `publish.k`."""
    max_seen: NonNegativeInt | None = None
    """The most items that the user has had."""
    users: Expression | None = None
    """[Whom it is for](lists.md#whom-a-list-is-for): a condition on the user file, `idle_days`,
    `clicks` and `value`."""
    every: Weekday | None = None
    """Make it on that night only, and serve it until the next."""
    discovery: Probability = 0
    """From 0 to 1."""
    per: Literal["category"] | None = None
    categories: PositiveInt | None = None
    """A list for each category, or for so many of the user's likeliest. It has no category cap,
    and at most 1,000 rows a user."""
    where: Expression | None = None
    """A condition on the item file. An item that it lacks fails."""
    boost: Expression | None = None
    """An expression. Each chance is multiplied by its value over the median; a blank counts as the
    median."""
    pins: list[Id] = []
    """Ids that lead the list, whatever `where`, `rest_days` and the caps say."""
    rest_days: NonNegativeInt = 0
    """Leave out what it showed the user in so many days, unless they clicked it."""

    @field_validator("every", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        return given.lower() if isinstance(given, str) else given

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.categories and not self.per:
            raise ValueError("categories needs per: category")
        if self.max_seen is not None and (self.per or self.only_seen):
            raise ValueError("max_seen is not for a list by category, or of seen or due items")
        return self

    @property
    def only_seen(self) -> bool:
        return self.items in ("seen", "due")

    def list_keys(self) -> dict[str, Any]:
        """Those of a list's keys that are not at their defaults."""
        return self.model_dump(include=set(ListSettings.model_fields), exclude_defaults=True)

    def excludes_seen(self, by_default: bool) -> bool:
        return self.items == "new" if self.items else by_default


class Publish(ListSettings):
    k: PositiveInt = 10
    """The main list's length. `publish` takes every key of [a list](#lists)."""
    exclude_seen: bool = True
    """Leave out items that the user has any event on, in training too. Unset: false if `items`
    is other than `new`."""
    serve: str = BLEND
    """The model whose list goes live."""
    serendipity: NonNegativeFloat = 0
    """The main list's [discovery](models.md#discovery); it may exceed 1."""
    blocklist: list[Id] | str = []
    allowlist: list[Id] | str | None = None
    """Items never to list, and the only ones to list: ids, or a file with one a line."""
    max_per_category: PositiveInt | None = None
    """An item counts towards each of its categories."""
    similar: NonNegativeInt = 10
    """The length of the related tables' lists; 0 for none."""

    @model_validator(mode="before")
    @classmethod
    def _training_follows_the_list(cls, given: Any) -> Any:
        """The models are trained and measured under `exclude_seen` and `serendipity`."""
        if not isinstance(given, dict):
            return given
        if given.get("discovery") and given.get("serendipity"):
            raise ValueError("discovery and serendipity are the same dial; give one")
        implied: dict[str, Any] = {}
        if given.get("items"):
            implied["exclude_seen"] = given["items"] == "new"
        if given.get("discovery"):
            implied["serendipity"] = given["discovery"]
        return implied | given


class Markets(Section):
    users: str
    items: str
    """[Markets](lists.md#markets): a column of the user file, and one of the item file with `|`
    between markets. A blank means all."""


class Experiment(Section):
    control: str
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    salt: Id = ""
    """[A control group](lists.md#experiments)."""
