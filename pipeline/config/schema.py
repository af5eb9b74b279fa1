"""Every config key, with its type, default and meaning. `make docs` copies them to the manual."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from models.config import ModelConfig, Probability, TrainingConfig
from models.own.config import OwnConfig
from models.ranking.config import supports_discovery
from models.ranking.rules import MAIN
from models.registry import BLEND, FALLBACK
from pipeline.config.encodings import is_code_page
from pipeline.config.gates import Gates
from pipeline.config.lists import (
    Experiment,
    ListName,
    ListSettings,
    Markets,
    Publish,
    arm_key,
    section_of,
)
from pipeline.config.model_section import Models
from pipeline.config.pods import written_secrets
from pipeline.config.sections import Id, Section, is_url, without_login
from pipeline.config.services import Airflow, Alerts, MLflow, ServingStore, Spark
from pipeline.config.sources import Edges, Events, Items, Name, Source, Users

DEFAULT_MODELS = ("ssept", "purs")
SOURCES = ("events", "items", "users", "item_edges", "user_edges")


class Clicks(Section):
    threshold: float = 3.5
    """The lowest rating that is a click."""
    scale: tuple[float, float] | None = None
    """`[lowest, highest]`; other ratings are rejected."""
    types: dict[Id, Literal["click", "non_click", "ignored"]] = {}
    """Such as `{purchase: click, view: non_click, scroll: ignored}`."""
    weights: dict[Id, Annotated[float, Field(ge=0.001, le=1000)]] = {}
    """By type, such as `{purchase: 4}`: what an event counts in training."""

    @model_validator(mode="after")
    def _weights_are_of_types(self) -> Self:
        read = self.types_of("click", "non_click")
        if unknown := [name for name in self.weights if name.strip().lower() not in read]:
            raise ValueError(f'weights: "{unknown[0]}" is no click or non_click under types')
        return self

    @model_validator(mode="after")
    def _threshold_on_scale(self) -> Self:
        if self.scale and not self.scale[0] <= self.threshold <= self.scale[1]:
            raise ValueError(f"threshold {self.threshold} is not on the scale {list(self.scale)}")
        return self

    def types_of(self, *meanings: str) -> list[str]:
        """The event types with these meanings, trimmed and in lower case as in `events`."""
        return sorted(name.strip().lower() for name, each in self.types.items() if each in meanings)


class Training(Section):
    warm_start: bool = True
    full_every_days: PositiveInt = 7
    """A live night [starts from the champion](operations.md#warm-starts), and this often from
    nothing."""
    processes: PositiveInt = 1
    """For [several GPUs](deployment.md#gpus)."""
    max_user_events: PositiveInt = 10_000
    """Training and evaluation read this many of a user's latest events."""
    part_events: PositiveInt = 20_000_000
    """A longer log is [counted in parts](models.md#counting-a-large-log) of about this size."""
    max_new_items: NonNegativeInt = 10_000
    """The most items with no event that a model takes in."""


class Evaluation(Section):
    split: Literal["time", "leave_one_out", "user_fraction"] = "time"
    """See [splits](models.md#splits-and-stages)."""
    days: PositiveInt = 7
    """The horizon: the days that the lists are for. Use 1 for news."""
    min_users: PositiveInt = 50
    """A window with fewer is widened."""
    fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """What `user_fraction` holds out."""
    k: PositiveInt = 10
    """Of the test metrics."""
    max_users: PositiveInt = 100_000
    """A larger test is sampled down. The time of `evaluate` and `promote` follows it."""


class Promotion(Section):
    min_users: PositiveInt = 30
    """With fewer, accuracy is [not tested](operations.md#promotion)."""
    min_item_share: Probability = 0.25
    """Listing less than this share of the champion's distinct items is a collapse."""


class Retention(Section):
    lists_days: PositiveInt = 90
    """Lists, related tables, reports and records."""
    sequences_days: PositiveInt = 7
    """Sequences, checkpoints and unregistered weights."""
    versions_days: PositiveInt = 30
    """Model versions with no alias."""
    runs_days: PositiveInt = 365
    """The nights' runs in MLflow, once their versions have gone."""
    logs_days: PositiveInt = 30
    """The embedded Airflow's runs and logs."""
    replaced_days: NonNegativeInt = 7
    """Old table versions."""
    visitor_days: PositiveInt = 30
    """A visitor who never logged in leaves the nights after so many idle days."""
    rollbacks: PositiveInt = 3
    """Releases before the champion, with their last lists."""


class Status(Section):
    max_age_days: NonNegativeInt | None = None
    """`status` exits 3 when `live` is older."""


def _known_home(home: str) -> str:
    if "://" in home and not is_url(home):
        raise ValueError("it is a folder, or a URL that starts with s3:// or gs://")
    return without_login(home)


class Config(Section):
    version: Literal[1] = 1
    """The config's format."""
    name: Name = "shop"
    """The MLflow experiment, and the prefix of its models."""
    home: Annotated[str, AfterValidator(_known_home)] = "warehouse"
    """A folder, or [a bucket](deployment.md#object-storage)."""
    locks: str | None = None
    """A `postgresql://` URL; else files in `home`."""
    timezone: str = "UTC"
    """Where a day ends, and the zone of times with no offset."""
    seed: NonNegativeInt = 0
    """Of all training."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    threads: PositiveInt | Literal["auto"] = "auto"
    """PyTorch's. `auto` is the cores that affinity and cgroups allow, shared between networks."""
    events: Annotated[list[Events], Field(min_length=1)]
    items: Items | None = None
    users: Users | None = None
    item_edges: Edges | None = None
    user_edges: Edges | None = None
    clicks: Clicks = Clicks()
    models: Models = Field(default={}, validate_default=True)  # type: ignore[valid-type]
    """Each with [its settings](models.md) or `{}`. Naming any replaces `ssept` and `purs`;
    `popular` and `blend` are always there.
    A name with a `class` is [your own model](models.md#a-model-of-your-own)."""
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    promotion: Promotion = Promotion()
    publish: Publish = Publish()
    lists: dict[ListName, ListSettings] = {}
    markets: Markets | None = None
    experiment: Experiment | None = None
    gates: Gates = Gates()
    spark: Spark = Spark()
    mlflow: MLflow = MLflow()
    airflow: Airflow = Airflow()
    status: Status = Status()
    alerts: Alerts = Alerts()
    serving: list[ServingStore] = []
    retention: Retention = Retention()

    _file: Path = PrivateAttr()
    _arms: "dict[str, Config]" = PrivateAttr(default_factory=dict)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(f'no time zone is called "{zone}"; use a name like Europe/London')
        return zone

    @field_validator("events", mode="before")
    @classmethod
    def _one_source_is_a_list(cls, given: Any) -> Any:
        return given if isinstance(given, list) else [given]

    @field_validator("events")
    @classmethod
    def _sources_have_names(cls, sources: list[Events]) -> list[Events]:
        if len({each.name for each in sources}) < len(sources):
            raise ValueError("each source in the list needs a name of its own")
        return sources

    @field_validator("models", mode="before")
    @classmethod
    def _default_models(cls, given: Any) -> Any:
        given = given or {name: {} for name in DEFAULT_MODELS}
        if not isinstance(given, dict):
            return given
        given = {FALLBACK: None, BLEND: None} | given
        return {name: {} if each is None else each for name, each in given.items()}

    @field_validator("lists", mode="before")
    @classmethod
    def _empty_is_no_lists(cls, given: Any) -> Any:
        return {} if given is None else given

    @model_validator(mode="after")
    def _remote_home_has_its_services(self) -> Self:
        server = (self.mlflow.tracking_uri or "").startswith(("http", "${"))
        needs = ["locks: postgresql://..."] * (not self.locks)
        needs += ["mlflow.tracking_uri: http://..."] * (not server)
        if is_url(self.home) and needs:
            raise ValueError(f"home is in an object store, so also set {' and '.join(needs)}")
        if self.locks and not self.locks.startswith(("postgresql://", "postgres://", "${")):
            raise ValueError("locks is a URL that starts with postgresql://")
        return self

    @model_validator(mode="after")
    def _pods_can_run(self) -> Self:
        if self.airflow.kubernetes and not is_url(self.home):
            raise ValueError("airflow.kubernetes needs a home in a bucket, as pods share no disk")
        if self.airflow.kubernetes and (key := next(written_secrets(self.model_dump()), None)):
            raise ValueError(
                f"{key} holds a secret, which whoever can list pods could read; take it from a "
                "variable that airflow.kubernetes.secrets names"
            )
        return self

    @model_validator(mode="after")
    def _lists_can_be_made(self) -> Self:
        for name, each in self.all_lists.items():
            key = section_of(name)
            if each.discovery and not supports_discovery(self.model_settings):
                raise ValueError(f"{key}.discovery needs purs under models, with unexpectedness on")
            if each.per and not self.has_categories:
                raise ValueError(f"{key}.per needs items.columns.category")
            if (each.where or each.boost) and self.items is None:
                own = "where" if each.where else "boost"
                raise ValueError(f"{key}.{own} needs an item file, under items")
            if each.optimise == "value" and not self.has_values:
                raise ValueError(f"{key}.optimise needs events.value")
            if each.rest_days >= self.retention.lists_days:
                raise ValueError(f"{key}.rest_days must be below retention.lists_days")
        if self.markets and not (self.items and self.users):
            raise ValueError("markets needs an item file and a user file, under items and users")
        return self

    @model_validator(mode="after")
    def _control_is_another_model(self) -> Self:
        others = [name for name in self.model_settings if name != self.publish.serve]
        if self.experiment and self.experiment.control not in [None, *others]:
            raise ValueError(
                f'experiment.control is "{self.experiment.control}", and must be a model that '
                f"is not publish.serve (found: {', '.join(others)})"
            )
        return self

    @model_validator(mode="after")
    def _served_list_can_be_made(self) -> Self:
        if self.publish.serve not in self.model_settings:
            raise ValueError(
                f'publish.serve is "{self.publish.serve}", which is not under models '
                f"(found: {', '.join(self.model_settings)})"
            )
        if self.publish.serendipity and not supports_discovery(self.model_settings):
            raise ValueError("publish.serendipity needs purs under models, with unexpectedness on")
        return self

    @model_validator(mode="after")
    def _settings_have_their_columns(self) -> Self:
        has_column = any(each.columns.type is not None for each in self.events)
        typed = {each.section: each.type.strip().lower() for each in self.events if each.type}
        if has_column != bool(self.clicks.types) and (has_column or not typed):
            raise ValueError("events.columns.type and clicks.types go together; give both")
        for section, name in typed.items() if self.clicks.types else ():
            if name not in self.clicks.types_of("click", "non_click"):
                raise ValueError(f'{section}.type "{name}" must be listed under clicks.types')
        if (
            (items := self.items)
            and items.encoder
            and (items.columns.title, items.columns.description) == (None, None)
        ):
            raise ValueError("items.encoder needs items.columns.title or description")
        if self.publish.max_per_category and not self.has_categories:
            raise ValueError("publish.max_per_category needs items.columns.category")
        return self

    @property
    def all_lists(self) -> dict[str, ListSettings]:
        """The main list, and then the named ones."""
        return {MAIN: self.publish, **self.lists}

    @property
    def arms(self) -> "dict[str, Config]":
        """The config as it is for the users of each of `experiment.arms`."""
        return self._arms

    def content_for(self, arm: str) -> dict[str, Any]:
        """What to validate for an arm's config."""
        assert self.experiment
        changes = self.experiment.arms[arm]
        lists = {name: each.model_dump(exclude_unset=True) for name, each in self.lists.items()}
        lists |= {name: lists.get(name, {}) | keys for name, keys in changes.lists.items()}
        own = {"publish": self.publish.changed(changes.publish), "lists": lists, "experiment": None}
        return {name: getattr(self, name) for name in self.model_fields_set} | own

    @property
    def every_list(self) -> dict[str, ListSettings]:
        """`all_lists`, and each arm's version of them."""
        arms = ((arm, config.all_lists) for arm, config in self.arms.items())
        return self.all_lists | {arm_key(n, a): each for a, own in arms for n, each in own.items()}

    @property
    def describes_lists(self) -> bool:
        """Whether there is more to the lists than the main one's K and item rules."""
        return bool(
            self.lists or self.markets or self.arms or self.publish.list_keys().keys() - {"k"}
        )

    @property
    def has_values(self) -> bool:
        return any(each.value for each in self.events)

    @property
    def has_categories(self) -> bool:
        """Whether the item file, or else the event lines, give the items any."""
        sources = [self.items] if self.items else self.events
        return any(each.columns.category is not None for each in sources)

    def source_called(self, name: str | None) -> Events:
        """Stored rows under a name that the config no longer has count as the first source's."""
        return next((each for each in self.events if each.name == name), self.events[0])

    @property
    def code_page(self) -> str:
        """For a file of ids that is not Unicode, and has no section to name its encoding."""
        return next(filter(is_code_page, (each.encoding for each in self.all_sources())), "utf-8")

    def all_sources(self) -> list[Source]:
        joined = (each for source in self.events for each in source.lookups().values())
        snapshots = (getattr(self, name) for name in SOURCES[1:])
        return [*self.events, *joined, *filter(None, snapshots)]

    @property
    def model_settings(self) -> dict[str, ModelConfig]:
        """In an order to train them in."""
        given = {name: settings for name, settings in self.models if settings}  # type: ignore[attr-defined]
        return {name: given[name] for name in sorted(given, key=lambda name: name == BLEND)}

    @property
    def own_models(self) -> dict[str, OwnConfig]:
        return {n: each for n, each in self.model_settings.items() if isinstance(each, OwnConfig)}

    @property
    def served_models(self) -> list[str]:
        """The model whose lists go live, and those of an experiment's arms."""
        served = self.publish.serve
        return list(
            dict.fromkeys(self.experiment.models(served).values() if self.experiment else [served])
        )

    @property
    def networks(self) -> list[str]:
        settings = self.model_settings
        return [name for name in settings if isinstance(settings[name], TrainingConfig)]

    @property
    def file(self) -> Path:
        return self._file

    @property
    def home_path(self) -> Path:
        """`home`; where that is remote, the folder for this machine's embedded servers."""
        return Path(os.path.normpath(self.resolve(".nightrec" if is_url(self.home) else self.home)))

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def thread_count(self) -> int | None:
        return None if self.threads == "auto" else self.threads

    def resolve(self, path: str) -> Path:
        return self._file.parent / Path(path).expanduser()

    def shareable(self) -> dict[str, Any]:
        """The keys that the user has set, without those that could hold a secret."""
        private: Any = dict.fromkeys(("mlflow", "airflow", "alerts", "serving", "locks"), True)
        private["spark"] = {"conf"}
        private["models"] = {name: each.private_keys for name, each in self.own_models.items()}
        login = {"path", "database"}
        private["events"] = {n: login for n, each in enumerate(self.events) if each.database}
        for name in SOURCES[1:]:
            if getattr(getattr(self, name), "database", None):
                private[name] = login
        return self.model_dump(mode="json", exclude_unset=True, exclude=private)
