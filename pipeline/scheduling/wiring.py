"""What the DAGs share."""

from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, chain

from pipeline.config import Config
from pipeline.modes import DATA_STEPS
from pipeline.scheduling import DATE_TASK
from pipeline.scheduling.operators import SettleDate, SparkStep


def task_policy(config: Config) -> dict[str, Any]:
    return {
        "retries": config.airflow.retries,
        "retry_delay": timedelta(minutes=2),
        "execution_timeout": timedelta(hours=config.airflow.timeout_hours),
    }


def training_place(config: Config) -> dict[str, Any]:
    """Where a task that trains a network runs."""
    airflow = config.airflow
    place = {
        "pool": airflow.pool,
        "queue": airflow.queue,
        "executor_config": airflow.executor_config,
    }
    return {key: value for key, value in place.items() if value}


def data_tasks(config: Config) -> list[BaseOperator]:
    """Add the tasks from `ingest` to `sequences` to the open DAG, one after the other."""
    tasks = [
        SparkStep(task_id="ingest", config=config, command=["ingest"], dated=False),
        SettleDate(task_id=DATE_TASK, config=config),
        *(SparkStep(task_id=step, config=config, command=[step]) for step in DATA_STEPS),
    ]
    chain(*tasks)
    return tasks
