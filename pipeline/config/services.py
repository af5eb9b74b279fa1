"""The sections for Spark, MLflow, Airflow, alerts and the serving stores."""

from typing import Annotated, Any, Literal

from croniter import croniter
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from pipeline.config.secrets import with_secrets
from pipeline.config.sections import Id, Section
from pipeline.errors import InputError

Port = Annotated[int, Field(ge=1, le=65535)]
# Its workspace registry has no aliases, and Unity Catalog wants other names and a signature.
NO_DATABRICKS = (
    "Databricks' model registry cannot hold nightrec's models; give the http:// or https:// URL "
    "of an MLflow server, or leave it unset"
)


class Spark(Section):
    master: str = "local[*]"
    """Or [a cluster](deployment.md#a-spark-cluster)."""
    driver_memory: Annotated[str, Field(pattern=r"^\d+[mMgG]$")] = "3g"
    """See [sizing](benchmarks.md#sizing)."""
    java_options: str = ""
    """For the driver. Unset, a small log gets `-XX:TieredStopAtLevel=1`."""
    conf: dict[str, str | int | float | bool] = {}
    """Further settings."""


class MLflow(Section):
    tracking_uri: str | None = None
    """Unset: SQLite under `home`."""
    port: Port = 5000
    """Of `up`."""

    @field_validator("tracking_uri")
    @classmethod
    def _is_supported(cls, uri: str | None) -> str | None:
        if uri and uri.startswith("databricks"):
            raise ValueError(NO_DATABRICKS)
        return uri

    def uri(self) -> str:
        """`tracking_uri` with its variables filled in. Empty if it is unset."""
        uri = with_secrets(self.tracking_uri or "", "mlflow.tracking_uri")
        if uri.startswith("databricks"):
            raise InputError(f"mlflow.tracking_uri: {NO_DATABRICKS}.")
        return uri

    @property
    def is_server(self) -> bool:
        return self.uri().startswith("http")


class Placement(Section):
    """What a pod asks for. A key that is not given comes from the section above."""

    image: str | None = None
    resources: dict[Literal["requests", "limits"], dict[str, str | int | float]] | None = None
    gpus: NonNegativeInt | None = None
    node_selector: dict[str, Id] | None = None
    tolerations: list[dict[str, str | int]] | None = None
    """These replace the ones above for the networks' trainings, `tune` and `study`."""


class Kubernetes(Placement):
    image: str
    gpus: None = None
    namespace: str = "default"
    """Of [every pod](deployment.md#a-pod-for-each-step); `gpus` only as below."""
    connection: str = "kubernetes_default"
    """Airflow's."""
    service_account: str | None = None
    image_pull_secrets: list[str] = []
    """As in a pod's spec."""
    env: dict[str, Id] = {}
    """Variables."""
    secrets: dict[str, list[str]] = {}
    """By secret, its keys, which become variables."""
    training: Placement = Placement()
    steps: dict[str, Placement] = {}
    """The same as `training`, by step or task."""


class Airflow(Section):
    schedule: str = "0 0 * * *"
    """Cron, in `timezone`. Keep it at midnight."""
    scheduled: bool = True
    """If false, a night runs only when you trigger it or a backfill."""
    delay_hours: NonNegativeFloat = 2
    wait_hours: NonNegativeFloat = 4
    """A scheduled run starts this late, and then waits this long for input."""
    pool: str = "gpu"
    queue: str | None = None
    executor_config: dict[str, Any] = {}
    """Of the tasks that train a network."""
    spark_connection: str | None = None
    """An Airflow connection, in place of `spark.master`."""
    retries: NonNegativeInt = 2
    timeout_hours: PositiveFloat = 6
    """For each task."""
    port: Port = 8080
    database: str | None = None
    """Of `up`: a SQLAlchemy URL, else SQLite."""
    kubernetes: Kubernetes | None = None

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        if not croniter.is_valid(schedule):
            raise ValueError(f'"{schedule}" is not a cron expression, such as "0 0 * * *"')
        return schedule


class Alerts(Section):
    webhook: str | None = None
    notify: list[str] = []
    """Where [alerts](operations.md#alerts) go."""


class ServingStore(Section):
    url: str
    name: Annotated[str, Field(min_length=1)] | None = None
    """A list of [stores](tables.md#postgresql-and-redis)."""
