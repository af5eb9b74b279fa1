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


def some_of(names: list[str], default: list[str], about: str) -> Param:
    return Param(
        default,
        about,
        type=["array", "null"],
        items={"type": "string", "enum": names},
        examples=names,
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
        models=some_of(TUNABLE, shop.config.networks, "The models whose settings to search."),
        trials=Param(
            20, "The settings to try for each model, with earlier runs'.", type="integer", minimum=1
        ),
    )
    study = experiment(
        shop,
        "study",
        models=some_of(
            list(MODELS),
            list(shop.config.model_settings),
            "The first is what the others are compared with.",
        ),
        ablations=some_of(list(ABLATIONS), [], "Versions of PURS that each lack one of its parts."),
        seeds=Param(
            3, "How often to train each model, from other random starts.", type="integer", minimum=1
        ),
    )
