"""### One night of nightrec

Source files to top-K tables for the logical date, in the project's time zone. Each step is a
command that you can run yourself, such as `nightrec train --model ssept --date <date>`. Clearing a
task is always safe, as finished work is skipped. Until `publish` succeeds, `live` holds the last
good night.

| Failed task | What to do |
|---|---|
| `wait_for_input` | The day's file did not come. Clear the task once it has. |
| `ingest` | Mend the file or setting that the log names. A meant loss needs `allow_shrink`. |
| `date` | No event from before today has arrived. |
| `validate` | The input gate; the log names the check. A quiet day passes with `allow_quiet`. |
| `counts` | Lower `training.part_events`. The champion has scored the night meanwhile. |
| `train_*` | A retry resumes from the last epoch. The champion has scored the night meanwhile. |
| `evaluate`, `promote` | `nightrec doctor` shows whether MLflow answers. |
| `publish` | The output gate (see `allow_change`), or too little `spark.driver_memory`. |
| `export` | The store still holds the night before. Clear the task once it answers. |
| `neighbours`, `report` | The lists are live and exported all the same. Clear the task. |
| `alert` | It fails whenever another task has, after it has sent the alert. |

A task that fails on bad input or a gate is not retried. A backfill never touches `live`, and
stops after `sequences` unless it names a `mode`: `full` trains each day, and `score` reuses the
newest versions that each date allows. Airflow's backfill form sends a mode only if *Override
parameters on existing runs* is ticked.
"""

import pendulum
from airflow.sdk import DAG, Asset, Param, chain, task
from airflow.sdk.exceptions import AirflowFailException

from pipeline.config import Config
from pipeline.project import Project
from pipeline.runs.context import DATA, FULL, SCORE
from pipeline.scheduling import WAIT_TASK
from pipeline.scheduling.guards import CHAMPION_TASK, Alert, IfLive, WaitForInput
from pipeline.scheduling.operators import AUTO
from pipeline.scheduling.shops import load_shops
from pipeline.scheduling.timetable import NightlyTimetable
from pipeline.scheduling.wiring import night_tasks, placed, task_policy
from pipeline.tables.declarations import LIVE

TICK_THE_BOX = (
    'A backfill gets this value only if "Override parameters on existing runs" is ticked. '
    "That holds for new runs too."
)
MODES = {
    AUTO: "auto: a whole night, but a backfill only prepares data",
    FULL: "full: train and score",
    DATA: "data: stop after sequences",
    SCORE: "score: score with earlier versions",
}


def nightly(config: Config, prefix: str) -> DAG:
    live = Asset(f"nightrec_{config.name}_live", Project(config).tables.path(LIVE).as_uri())

    with DAG(
        f"{prefix}_nightly",
        # With an interval, the run that fires at midnight has the day before as its logical date.
        schedule=NightlyTimetable(config.airflow.schedule, config.timezone),
        start_date=pendulum.datetime(1971, 1, 1, tz=config.timezone),
        catchup=False,
        max_active_runs=1,
        params={
            "mode": Param(AUTO, TICK_THE_BOX, enum=list(MODES), values_display=MODES),
            "allow_quiet": Param(False, TICK_THE_BOX, type="boolean"),
            "allow_change": Param(False, TICK_THE_BOX, type="boolean"),
            "allow_shrink": Param(False, TICK_THE_BOX, type="boolean"),
        },
        default_args=task_policy(config),
        doc_md=__doc__,
        tags={"nightrec"},
    ) as dag:
        tasks = night_tasks(config)  # the steps and their order: pipeline/steps/graph.py
        announce = placed(IfLive, config, task_id="announce", outlets=[live])
        chain(placed(WaitForInput, config, task_id=WAIT_TASK), tasks["ingest"])
        chain([tasks["publish"], tasks[CHAMPION_TASK]], announce)
        chain(dag.leaves, placed(Alert, config, task_id="alert"))
    return dag


@task
def refuse() -> None:
    raise AirflowFailException("\n".join(problems))


shops, problems = load_shops()
for shop in shops:
    dag = nightly(*shop)
if problems:  # an import error would take the other shops' DAGs away too
    with DAG(
        "nightrec_bad_configs", schedule="@daily", tags={"nightrec"}, is_paused_upon_creation=False
    ):
        refuse()
