"""### Experiments, triggered by hand

`nightrec_tune` searches a model's settings, and `nightrec_study` compares models over seeds. Both
work on the logical date's data, or the latest day's if the run has none, and touch neither `live`
nor the champions. The last task's log ends with the result, which is also in MLflow.

Both resume: if the last task fails or times out, clear it. For any other task, see
`nightrec_nightly`.
"""

from airflow.sdk import DAG, Param

from models.purs.config import ABLATIONS
from models.registry import MODELS, TUNABLE
from pipeline.config import load_config
from pipeline.scheduling.operators import Step
from pipeline.scheduling.wiring import data_tasks, task_policy, training_place

config = load_config()


def some_of(names: list[str], default: list[str]) -> Param:
    return Param(
        default, type=["array", "null"], items={"type": "string", "enum": names}, examples=names
    )


def experiment(command: str, **params: Param) -> DAG:
    with DAG(
        f"nightrec_{command}",
        schedule=None,
        params=params,  # each becomes the flag of its name
        max_active_runs=1,
        default_args=task_policy(config),
        doc_md=__doc__,
        tags={"nightrec"},
    ) as dag:
        data_tasks(config)[-1] >> Step(
            task_id=command,
            config=config,
            command=[command],
            flags=list(params),
            **training_place(config),
        )
    return dag


tune = experiment(
    "tune",
    models=some_of(TUNABLE, config.networks),
    trials=Param(20, type="integer", minimum=1),
)
study = experiment(
    "study",
    models=some_of(list(MODELS), list(config.model_settings)),
    ablations=some_of(list(ABLATIONS), []),
    seeds=Param(3, type="integer", minimum=1),
)
