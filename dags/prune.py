"""### Retention, once a week

`nightrec prune` deletes the nights, weights, model versions and replaced files that `retention` no
longer keeps. It never touches what is live or needed for a rollback, and waits for running steps.
If it fails, nothing is lost: see what is left with `nightrec prune --dry-run`, and clear the task.
"""

import pendulum
from airflow.sdk import DAG, CronDataIntervalTimetable

from pipeline.scheduling.operators import Command
from pipeline.scheduling.shops import load_shops
from pipeline.scheduling.wiring import placed, task_policy

for config, prefix in load_shops()[0]:
    with DAG(
        f"{prefix}_prune",
        schedule=CronDataIntervalTimetable("0 12 * * 0", config.timezone),
        start_date=pendulum.datetime(1971, 1, 1, tz=config.timezone),
        catchup=False,
        max_active_runs=1,
        default_args=task_policy(config),
        doc_md=__doc__,
        tags={"nightrec"},
    ) as dag:
        placed(Command, config, task_id="prune", command=["prune"])
