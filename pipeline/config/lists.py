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

TREATMENT, CONTROL = "treatment", "control"
OF_ARM = "@"  # which no name of a list holds


def _usable_name(name: str) -> str:
    """A list's name is also a folder's, and part of a key in Redis."""
    if name == MAIN:
        raise ValueError(f'"{MAIN}" is the name of the list that publish describes; choose another')
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a name is up to 64 letters from a to z, digits, dots, dashes and _")
    return name


def arm_key(name: str, arm: str) -> str:
    """What an arm's version of a list is called until it is served."""
    return f"{name}{OF_ARM}{arm}"


def name_and_arm(key: str) -> tuple[str, str]:
    name, _, arm = key.partition(OF_ARM)
    return name, arm


def section_of(key: str) -> str:
    """Where a list's keys are in the config."""
    name, arm = name_and_arm(key)
    section = "publish" if name == MAIN else f"lists.{name}"
    return f"experiment.arms.{arm}.{section}" if arm else section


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
    """At most so many of a list's items are ones that the user has already had."""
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
    """An expression on the item file, such as `margin`. An item's chance is multiplied by its
    result, divided by the median of all items. A blank changes nothing."""
    optimise: Literal["clicks", "value"] = "clicks"
    """`value` ranks by the chance times [the money to expect](lists.md#ranking-by-money)."""
    pins: list[Id] = []
    """Ids that lead the list, whatever `where`, `rest_days` and the caps say. They obey `items`."""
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

    def changed(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Its own keys under these, without those that they contradict."""
        own = self.model_dump(exclude_unset=True)
        for one, other in (("items", "exclude_seen"), ("discovery", "serendipity")):
            if own.get(one) or one in keys:
                own.pop(other, None)
            if other in keys:
                own.pop(one, None)
        return own | keys


class Markets(Section):
    users: str
    items: str
    """[Markets](lists.md#markets): a column of the user file, and one of the item file with `|`
    between markets. A blank means all."""


class Arm(Section):
    publish: dict[str, Any] = {}
    lists: dict[ListName, dict[str, Any]] = {}


class Experiment(Section):
    control: str | None = None
    """The model that makes all lists of [the control group](experiments.md#a-control-group)."""
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """Of the users, for the control."""
    arms: dict[ListName, Arm] = {}
    """By name, [other keys](experiments.md#arms) of `publish` and `lists`. The remaining users
    are split evenly between `treatment` and these."""
    salt: Id = ""
    """Change it to draw the groups anew."""

    @model_validator(mode="after")
    def _has_something_to_compare(self) -> Self:
        if not (self.control or self.arms):
            raise ValueError("give a control, or arms")
        if taken := self.arms.keys() & {TREATMENT, CONTROL}:
            raise ValueError(f'an arm cannot be called "{taken.pop()}"')
        for name, arm in self.arms.items():
            keys = {key for each in (arm.publish, *arm.lists.values()) for key in each}
            if fixed := keys & {"every", "similar"} | arm.publish.keys() & {"users"}:
                raise ValueError(f'the arm "{name}" cannot change {min(fixed)}')
        return self

    def __hash__(self) -> int:
        return hash((self.control, self.share, self.salt, *sorted(self.arms)))

    @property
    def shares(self) -> dict[str, float]:
        """By arm, its share of the users."""
        names, control = [TREATMENT, *self.arms], {CONTROL: self.share} if self.control else {}
        return dict.fromkeys(names, (1 - sum(control.values())) / len(names)) | control

    def models(self, served: str) -> dict[str, str]:
        """By arm, the model that makes its lists."""
        of_arms = {name: arm.publish.get("serve", served) for name, arm in self.arms.items()}
        return {TREATMENT: served} | of_arms | ({CONTROL: self.control} if self.control else {})
