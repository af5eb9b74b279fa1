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
from pipeline.scheduling.operators import Step
from pipeline.scheduling.shops import Shop, load_shops
from pipeline.scheduling.wiring import data_tasks, placed, task_policy


def some_of(names: list[str], default: list[str]) -> Param:
    return Param(
        default, type=["array", "null"], items={"type": "string", "enum": names}, examples=names
    )


def experiment(shop: Shop, command: str, **params: Param) -> DAG:
    config, prefix = shop
    with DAG(
        f"{prefix}_{command}",
        schedule=None,
        params=params,  # each becomes the flag of its name
        max_active_runs=1,
        default_args=task_policy(config),
        doc_md=__doc__,
        tags={"nightrec"},
    ) as dag:
        data_tasks(config)[-1] >> placed(
            Step, config, trains=True, task_id=command, command=[command], flags=list(params)
        )
    return dag


for shop in load_shops()[0]:
    tune = experiment(
        shop,
        "tune",
        models=some_of(TUNABLE, shop.config.networks),
        trials=Param(20, type="integer", minimum=1),
    )
    study = experiment(
        shop,
        "study",
        models=some_of(list(MODELS), list(shop.config.model_settings)),
        ablations=some_of(list(ABLATIONS), []),
        seeds=Param(3, type="integer", minimum=1),
    )
