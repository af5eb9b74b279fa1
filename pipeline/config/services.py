"""The sections for Spark, MLflow, Airflow, alerts and the serving stores."""

from typing import Annotated, Any, Literal

from croniter import croniter
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from pipeline.config.secrets import with_secrets
from pipeline.config.sections import ADDED, Id, Section

Port = Annotated[int, Field(ge=1, le=65535)]


class Spark(Section):
    master: str = "local[*]"
    driver_memory: Annotated[str, Field(pattern=r"^\d+[mMgG]$")] = "3g"
    java_options: str = ""
    conf: dict[str, str | int | float | bool] = {}


class MLflow(Section):
    tracking_uri: str | None = None
    port: Port = 5000

    @property
    def is_server(self) -> bool:
        uri = with_secrets(self.tracking_uri or "", "mlflow.tracking_uri")
        return uri.startswith(("http", "databricks"))


class Placement(Section):
    """What a pod asks for. A key that is not given comes from the section above."""

    image: str | None = None
    resources: dict[Literal["requests", "limits"], dict[str, str | int | float]] | None = None
    gpus: NonNegativeInt | None = None
    node_selector: dict[str, Id] | None = None
    tolerations: list[dict[str, str | int]] | None = None


class Kubernetes(Placement):
    image: str
    gpus: None = None  # only under `training` or `steps`
    namespace: str = "default"
    connection: str = "kubernetes_default"
    service_account: str | None = None
    image_pull_secrets: list[str] = []
    env: dict[str, Id] = {}
    secrets: dict[str, list[str]] = {}  # by secret, its keys, which become variables
    training: Placement = Placement()
    steps: dict[str, Placement] = {}  # by step, or by task


class Airflow(Section):
    schedule: str = "0 0 * * *"
    delay_hours: NonNegativeFloat = 2
    wait_hours: NonNegativeFloat = 4
    pool: str = "gpu"
    queue: str | None = None
    executor_config: dict[str, Any] = {}
    spark_connection: str | None = None
    retries: NonNegativeInt = 2
    timeout_hours: PositiveFloat = 6
    port: Port = 8080
    database: str | None = None
    kubernetes: Annotated[Kubernetes | None, ADDED] = None

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        if not croniter.is_valid(schedule):
            raise ValueError(f'"{schedule}" is not a cron expression, such as "0 0 * * *"')
        return schedule


class Alerts(Section):
    webhook: str | None = None
    notify: list[str] = []  # Apprise URLs


class ServingStore(Section):
    url: str
    name: Annotated[str, Field(min_length=1)] | None = None
