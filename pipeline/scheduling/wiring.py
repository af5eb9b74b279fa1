"""What the DAGs share."""

from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, chain

from pipeline.config import Config
from pipeline.scheduling.operators import DATE_TASK, SettleDate, SparkStep


def task_policy(config: Config) -> dict[str, Any]:
    return {
        "retries": config.airflow.retries,
        "retry_delay": timedelta(minutes=2),
        "execution_timeout": timedelta(hours=config.airflow.timeout_hours),
    }


def up_to_sequences(config: Config) -> BaseOperator:
    """Add the tasks from `ingest` to `sequences` to the open DAG, and return the last."""
    tasks = [
        SparkStep(task_id="ingest", config=config, command="ingest", dated=False),
        SettleDate(task_id=DATE_TASK, config=config),
        *(
            SparkStep(task_id=step, config=config, command=step)
            for step in ("validate", "clicks", "sequences")
        ),
    ]
    chain(*tasks)
    return tasks[-1]
