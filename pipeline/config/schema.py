"""Every config key, with its type and default. docs/config.md explains them."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from croniter import croniter
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    create_model,
    field_validator,
    model_validator,
)

from models.config import ModelConfig, Probability, TrainingConfig
from models.purs.config import PURSConfig
from models.registry import BLEND, FALLBACK, MODELS

DEFAULT_MODELS = ("ssept", "purs")


def _not_negative(column: int | str) -> int | str:
    if isinstance(column, int) and column < 0:
        raise ValueError("positions count from 0")
    return column


Column = Annotated[int | str, AfterValidator(_not_negative)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, given: Any) -> Any:
        return {} if given is None else given


class Source(Section):
    path: Annotated[str, Field(min_length=1)]
    columns: Section
    format: Literal["auto", "csv", "parquet"] = "auto"
    separator: Annotated[str, Field(min_length=1)] = "auto"
    header: bool | Literal["auto"] = "auto"
    encoding: str = "auto"
    time_format: str = "auto"
    where: str | None = None

    @field_validator("separator")
    @classmethod
    def _spelled_tab(cls, separator: str) -> str:
        return "\t" if separator in ("\\t", "tab") else separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            return encoding if encoding == "auto" else codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f'no encoding is called "{encoding}"; try utf-8 or latin-1') from None

    def wanted_columns(self) -> dict[str, int | str]:
        """The columns to read, by their key in this section."""
        mapped = self.columns.model_dump(exclude_none=True)
        return {f"columns.{role}": column for role, column in mapped.items()}


class EventColumns(Section):
    user: Column
    item: Column
    time: Column
    rating: Column | None = None
    id: Column | None = None
    order: Column | None = None


class Events(Source):
    columns: EventColumns


class Snapshot(Source):
    features: list[Column] = []

    def wanted_columns(self) -> dict[str, int | str]:
        features = {f"features[{place}]": column for place, column in enumerate(self.features)}
        return super().wanted_columns() | features


class ItemColumns(Section):
    item: Column
    title: Column | None = None
    available: Column | None = None


class Items(Snapshot):
    columns: ItemColumns


class UserColumns(Section):
    user: Column


class Users(Snapshot):
    columns: UserColumns


class EdgeColumns(Section):
    id: Column
    neighbour: Column


class Edges(Source):
    columns: EdgeColumns


class Clicks(Section):
    threshold: float = 3.5
    scale: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _threshold_on_scale(self) -> Self:
        if self.scale and not self.scale[0] <= self.threshold <= self.scale[1]:
            raise ValueError(f"threshold {self.threshold} is not on the scale {list(self.scale)}")
        return self


class Evaluation(Section):
    split: Literal["time", "leave_one_out", "user_fraction"] = "time"
    days: PositiveInt = 7
    min_users: PositiveInt = 50
    fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    k: PositiveInt = 10
    max_users: PositiveInt = 100_000


class Publish(Section):
    k: PositiveInt = 10
    exclude_seen: bool = True
    serve: str = BLEND
    serendipity: NonNegativeFloat = 0


class Gates(Section):
    min_events: PositiveInt = 1
    max_reject_share: Probability = 0.05
    min_users_covered: Probability = 0.5


class Spark(Section):
    master: str = "local[*]"
    driver_memory: Annotated[str, Field(pattern=r"^\d+[mMgG]$")] = "4g"
    java_options: str = ""
    conf: dict[str, str | int | float | bool] = {}


class MLflow(Section):
    tracking_uri: str | None = None


class Airflow(Section):
    schedule: str = "0 2 * * *"
    pool: str = "gpu"
    spark_connection: str | None = None
    retries: NonNegativeInt = 2
    timeout_hours: PositiveFloat = 6

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        if not croniter.is_valid(schedule):
            raise ValueError(f'"{schedule}" is not a cron expression, such as "0 2 * * *"')
        return schedule


class Status(Section):
    max_age_days: NonNegativeInt | None = None


_model_fields: dict[str, Any] = {name: (entry.config, None) for name, entry in MODELS.items()}
Models = create_model("Models", __base__=Section, **_model_fields)


class Config(Section):
    version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$", coerce_numbers_to_str=True)] = (
        "shop"
    )
    home: str = "warehouse"
    timezone: str = "UTC"
    seed: NonNegativeInt = 0
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    threads: PositiveInt | Literal["auto"] = "auto"
    events: Events
    items: Items | None = None
    users: Users | None = None
    item_edges: Edges | None = None
    user_edges: Edges | None = None
    clicks: Clicks = Clicks()
    models: Models = Field(default={}, validate_default=True)  # type: ignore[valid-type]
    evaluation: Evaluation = Evaluation()
    publish: Publish = Publish()
    gates: Gates = Gates()
    spark: Spark = Spark()
    mlflow: MLflow = MLflow()
    airflow: Airflow = Airflow()
    status: Status = Status()

    _file: Path = PrivateAttr()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(f'no time zone is called "{zone}"; use a name like Europe/London')
        return zone

    @field_validator("models", mode="before")
    @classmethod
    def _default_models(cls, given: Any) -> Any:
        given = given or {name: {} for name in DEFAULT_MODELS}
        if not isinstance(given, dict):
            return given
        given = {FALLBACK: None, BLEND: None} | given
        return {name: {} if each is None else each for name, each in given.items()}

    @model_validator(mode="after")
    def _served_list_can_be_made(self) -> Self:
        if self.publish.serve not in self.model_settings:
            raise ValueError(
                f'publish.serve is "{self.publish.serve}", which is not under models '
                f"(found: {', '.join(self.model_settings)})"
            )
        purs = self.model_settings.get("purs")
        if self.publish.serendipity and not (isinstance(purs, PURSConfig) and purs.unexpectedness):
            raise ValueError("publish.serendipity needs purs under models, with unexpectedness on")
        return self

    @property
    def model_settings(self) -> dict[str, ModelConfig]:
        return {name: settings for name in MODELS if (settings := getattr(self.models, name))}

    @property
    def networks(self) -> list[str]:
        settings = self.model_settings
        return [name for name in settings if isinstance(settings[name], TrainingConfig)]

    @property
    def file(self) -> Path:
        return self._file

    @property
    def home_path(self) -> Path:
        return self.resolve(self.home)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def thread_count(self) -> int | None:
        return None if self.threads == "auto" else self.threads

    def resolve(self, path: str) -> Path:
        return self._file.parent / Path(path).expanduser()

    def shareable(self) -> dict[str, Any]:
        """What the user wrote, less the places where a secret could stand."""
        private: Any = {"mlflow": True, "spark": {"conf"}}
        return self.model_dump(mode="json", exclude_unset=True, exclude=private)
