"""The table `served`: a copy of the lists that were live, which no backfill rewrites."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from models.ranking.rules import MAIN
from pipeline.config.lists import CONTROL, TREATMENT, Experiment, name_and_arm
from pipeline.releases.entries import Serving
from pipeline.scoring.arms import arms_of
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
    tables.write(SERVED, [*carried, *served_copies(serving, by_model, named)], [serving.id])


def served_copies(serving: Serving, by_model: Files | None, named: Files | None) -> list[Copy]:
    """Each user's main list and named lists, as the model and the settings of their arm have it."""
    experiment, copies = serving.experiment, list[Copy]()
    models = experiment.models(serving.model) if experiment else {TREATMENT: serving.model}
    for arm, model in models.items():
        copier = partial(_copy_arm, experiment, arm) if experiment else None
        wanted = "" if arm in (TREATMENT, CONTROL) else arm
        lists = {key: named.only(list=key) for key in named.values("list")} if named else {}
        for key, files in (lists | ({MAIN: by_model} if by_model else {})).items():
            name, own = name_and_arm(key)
            if own == wanted:
                partition = {"serving": serving.id, "arm": arm, "list": name}
                copies.append(Copy(files.only(model=model), copier, partition))
    return copies


def _copy_arm(experiment: Experiment, arm: str, source: Path, target: Path) -> None:
    rows = pq.read_table(source, partitioning=None)
    users = rows["user_id"].combine_chunks().dictionary_encode()
    wanted = arms_of(experiment, users.dictionary.to_pylist()) == arm
    pq.write_table(rows.filter(wanted[users.indices.to_numpy()]), target)


def lists_of(tables: Tables, serving: Serving) -> Files | None:
    """The files of all its lists; None where they have been pruned."""
    files = tables.files(SERVED).only(serving=serving.id)
    return files if files.paths else None
