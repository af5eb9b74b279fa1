"""### One night of nightrec

Source files to top-K tables for the logical date, in the project's time zone. Each step is a
command that you can run yourself, such as `nightrec train --model ssept --date <date>`. Clearing a
task is always safe, as finished work is skipped. Until `publish` succeeds, `live` holds the last
good night. A run with no logical date builds the latest day that has events.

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
| `neighbours`, `experiment`, `report` | The lists are live all the same. Clear the task. |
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
from pipeline.scheduling.timetable import ByHandTimetable, NightlyTimetable
from pipeline.scheduling.wiring import night_tasks, placed, task_policy
from pipeline.tables.declarations import LIVE

MODES = {
    AUTO: "auto: a whole night, but a backfill only prepares data",
    FULL: "full: train the models, and score with them",
    DATA: "data: only prepare the users' histories",
    SCORE: "score: train nothing, and score with the newest models that the date allows",
}
MODE = (
    "How much of the night to run. Only a whole night that is no backfill changes what is served. "
    'In a backfill, tick "Override parameters on existing runs", or Airflow sends none of these '
    "values, even to new runs."
)
FLAGS = {
    "allow_quiet": "Go on although the day has few events or none, as on a holiday.",
    "allow_change": "Serve the lists although they differ much from last night's, as after a sale.",
    "allow_shrink": "Let ingest drop many stored events, as when you have corrected old files.",
}


def nightly(config: Config, prefix: str) -> DAG:
    live = Asset(f"nightrec_{config.name}_live", Project(config).tables.path(LIVE).as_uri())
    timetable = NightlyTimetable if config.airflow.scheduled else ByHandTimetable

    with DAG(
        f"{prefix}_nightly",
        # With an interval, the run that fires at midnight has the day before as its logical date.
        schedule=timetable(config.airflow.schedule, config.timezone),
        start_date=pendulum.datetime(1971, 1, 1, tz=config.timezone),
        catchup=False,
        max_active_runs=1,
        params={"mode": Param(AUTO, MODE, enum=list(MODES), values_display=MODES)}
        | {name: Param(False, about, type="boolean") for name, about in FLAGS.items()},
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
