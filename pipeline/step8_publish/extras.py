"""A night's smaller tables: the default list, and similar items and users."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from models.base import Embedding, Model
from models.data.vocabulary import UNKNOWN
from models.neighbours import nearest
from models.registry import FALLBACK, model_class
from models.rules import ListRules
from models.store import load_model
from models.training.device import prepare_process
from pipeline.lists.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.lists.bundle import Bundle
from pipeline.lists.training_data import USERS_PER_BATCH, sequence_files
from pipeline.night import Night
from pipeline.registry.releases import Release
from pipeline.tables.declarations import (
    DEFAULT_LIST,
    SEQUENCES,
    SIMILAR_ITEMS,
    SIMILAR_USERS,
    Table,
)

TASTE_CLICKS, TASTE_HALF_LIFE = 50, 25

Points = tuple[list[str], np.ndarray]


def write_extras(
    night: Night, release: Release, bundles: Path, rules: ListRules
) -> dict[str, float]:
    """Returns the recall of each search for neighbours."""
    prepare_process(night.config.thread_count)
    # A backfill of the live night must leave what visitors are served.
    if night.is_live() or night.date != night.project.live_date():
        nobody = {"user_id": "", "item_ids": [], "clicked": [], "event_times": []}
        visitor = pa.RecordBatch.from_pylist([nobody], SEQUENCES.schema)
        popular = Bundle.load(bundles / FALLBACK, rules=rules)
        _write(night, DEFAULT_LIST, pa.table(popular.recommend(visitor)))
    model = load_embeddings(release, bundles) if night.config.publish.similar else None
    if model is None:
        for table in (SIMILAR_ITEMS, SIMILAR_USERS):
            night.project.store.write(table, table.schema.empty_table(), [night.date])
        return {}
    assert isinstance(model, Embedding)
    ids, vectors = model.items.vocabulary.ids, F.normalize(model.embeddings().detach(), dim=1)
    listable = np.flatnonzero(rules.items.permits(ids))
    items = model.items.vocabulary.lookup(listable), vectors.numpy()[listable]
    return {
        SIMILAR_ITEMS.name: _write_similar(night, SIMILAR_ITEMS, items),
        SIMILAR_USERS.name: _write_similar(night, SIMILAR_USERS, _tastes(night, model, vectors)),
    }


def embedding_name(release: Release) -> str | None:
    names = sorted(release.versions, key=lambda name: name != "ssept")
    return next((name for name in names if issubclass(model_class(name), Embedding)), None)


def load_embeddings(release: Release, bundles: Path) -> Model[Any] | None:
    name = embedding_name(release)
    return load_model(bundles / name / name / "served") if name else None


def _tastes(night: Night, model: Model[Any], vectors: torch.Tensor) -> Points:
    """A user is the mean of their latest clicks, which also places users new since training."""
    ids: list[str] = []
    found = [np.zeros((0, vectors.shape[1]), np.float32)]
    sequences = sequence_files(night).dataset()
    for batch in sequences.to_batches(HISTORY_COLUMNS, batch_size=USERS_PER_BATCH):
        data = to_dataset([batch])
        clicks = data.histories_in(data.users.vocabulary, model.items.vocabulary).clicks
        rows = np.flatnonzero(clicks.lengths)
        latest = clicks.take(rows).fading(TASTE_CLICKS, TASTE_HALF_LIFE)
        own, weights = map(torch.from_numpy, latest)
        found.append(F.embedding_bag(own, vectors, mode="sum", per_sample_weights=weights).numpy())
        ids += data.users.vocabulary.lookup(rows)
    order = np.argsort(np.array(ids, object))  # whatever files Spark put them in
    return [ids[place] for place in order], np.concatenate(found)[order]


def _write_similar(night: Night, table: Table, points: Points) -> float:
    ids = pa.array(points[0], pa.string())
    found = nearest(points[1], night.config.publish.similar)
    rows, places = np.nonzero(found.indexes != UNKNOWN)
    columns = {
        table.key[1]: ids.take(rows),
        "rank": places + 1,
        "similar_id": ids.take(found.indexes[rows, places]),
        "score": found.cosines[rows, places],
    }
    _write(night, table, pa.table(columns))
    return found.recall


def _write(night: Night, table: Table, rows: pa.Table) -> None:
    dated = rows.append_column("date", pa.repeat(night.date, len(rows)))
    night.project.store.write(table, dated.select(list(table.columns)), [night.date])
