"""The table `served`: a copy of the lists that were live, which no backfill rewrites."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from models.ranking.rules import MAIN
from pipeline.config.lists import Experiment
from pipeline.releases.arms import CONTROL, TREATMENT, in_control
from pipeline.releases.entries import Serving
from pipeline.tables.declarations import SERVED
from pipeline.tables.delta import Tables
from pipeline.tables.files import Copy, Files


def keep_lists(
    tables: Tables,
    serving: Serving,
    by_model: Files | None,
    named: Files | None = None,
    carried: Iterable[Copy] = (),
) -> None:
    """Copy each user's main list and named lists, from the model of their arm."""
    experiment, copies = serving.experiment, list(carried)
    models = {TREATMENT: serving.model} | ({CONTROL: experiment.control} if experiment else {})
    for arm, model in models.items():
        copier = partial(_copy_arm, experiment, arm) if experiment else None
        partition = {"serving": serving.id, "arm": arm}
        if by_model:
            copies.append(Copy(by_model.only(model=model), copier, partition | {"list": MAIN}))
        if named:
            copies.append(Copy(named.only(model=model), copier, partition))
    tables.write(SERVED, copies, [serving.id])


def _copy_arm(experiment: Experiment, arm: str, source: Path, target: Path) -> None:
    rows = pq.read_table(source, partitioning=None)
    users = rows["user_id"].combine_chunks().dictionary_encode()
    wanted = in_control(experiment, users.dictionary.to_pylist()) == (arm == CONTROL)
    pq.write_table(rows.filter(wanted[users.indices.to_numpy()]), target)


def lists_of(tables: Tables, serving: Serving) -> Files | None:
    """The files of all its lists; None where they have been pruned."""
    files = tables.files(SERVED).only(serving=serving.id)
    return files if files.paths else None
