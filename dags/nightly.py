"""### One night of nightrec

Source files to top-K tables for the logical date, in the project's time zone. Each task is a
command that you can run yourself: `nightrec <task> --date <date>`. Clearing a task is always safe,
as finished work is skipped. Until `publish` succeeds, `live` holds the last good night.

| Failed task | What to do |
|---|---|
| `ingest` | The log names the file and the setting. Mend one of them, then clear the task. |
| `date` | No event from before today has arrived. |
| `validate` | The input gate; the log names the check. The table `rejects` has the bad rows. |
| `train_*` | A retry resumes from the last epoch. If the loss is not finite, lower the rate. |
| `evaluate`, `promote` | `nightrec doctor` shows whether MLflow answers. |
| `publish` | The output gate, or Spark ran out of memory: raise `spark.driver_memory`. |

A task that fails on bad input or a gate is not retried.
"""

import pendulum
from airflow.sdk import DAG, CronDataIntervalTimetable, chain

from models.registry import BLEND
from pipeline.config import load_config
from pipeline.scheduling.operators import SparkStep, Step
from pipeline.scheduling.wiring import task_policy, up_to_sequences

config = load_config()


def train(name: str) -> Step:
    pool = config.airflow.pool if name in config.networks else None
    return Step(
        task_id=f"train_{name}", config=config, command=["train", "--model", name], pool=pool
    )


with DAG(
    "nightrec_nightly",
    # With an interval, the run that fires at 02:00 has yesterday as its logical date.
    schedule=CronDataIntervalTimetable(config.airflow.schedule, config.timezone),
    start_date=pendulum.datetime(1971, 1, 1, tz=config.timezone),
    catchup=False,
    max_active_runs=1,
    default_args=task_policy(config),
    doc_md=__doc__,
    tags={"nightrec"},
) as dag:
    chain(
        up_to_sequences(config),
        [train(name) for name in config.model_settings if name != BLEND],
        train(BLEND),
        Step(task_id="evaluate", config=config, command=["evaluate"]),
        Step(task_id="promote", config=config, command=["promote"]),
        SparkStep(task_id="publish", config=config, command="publish"),
        Step(task_id="report", config=config, command=["report"]),
    )
