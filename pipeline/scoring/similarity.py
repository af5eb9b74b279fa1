"""The tables `similar_items` and `similar_users`, from a network's item embeddings."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from models.artifacts import load_model
from models.base import Embedding, Model
from models.data.vocabulary import UNKNOWN
from models.device import prepare_process
from models.ranking.neighbours import nearest
from models.ranking.rules import Policy
from models.registry import MODELS, model_class
from pipeline.runs.context import Night
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.training_data import USERS_PER_BATCH, sequence_files
from pipeline.tables.declarations import SIMILAR_ITEMS, SIMILAR_USERS, Table

LATEST_CLICKS, HALF_LIFE_CLICKS = 50, 25
Points = tuple[list[str], np.ndarray]


def write_similar_tables(
    night: Night, folders: dict[str, Path], policy: Policy
) -> dict[str, float]:
    """Write both tables. Returns the recall of each search for neighbours."""
    prepare_process(night.config.thread_count)
    name = embedding_model(folders)
    if name is None or not night.config.publish.similar:
        for table in (SIMILAR_ITEMS, SIMILAR_USERS):
            night.project.tables.write(table, table.schema.empty_table(), [night.date])
        return {}
    model = load_model(folders[name])
    assert isinstance(model, Embedding)
    ids, vectors = model.items.vocabulary.ids, F.normalize(model.embeddings().detach(), dim=1)
    listable = np.flatnonzero(policy.items.permits(ids))
    items = model.items.vocabulary.lookup(listable), vectors.numpy()[listable]
    return {
        SIMILAR_ITEMS.name: _write_similar(night, SIMILAR_ITEMS, items),
        SIMILAR_USERS.name: _write_similar(night, SIMILAR_USERS, _users(night, model, vectors)),
    }


def embedding_model(names: Collection[str]) -> str | None:
    """The first of these models that has item embeddings."""
    return next((m for m in MODELS if m in names and issubclass(model_class(m), Embedding)), None)


def _users(night: Night, model: Model, vectors: torch.Tensor) -> Points:
    """A user is the mean of their latest clicks, which also places users new since training."""
    ids: list[str] = []
    found = [np.zeros((0, vectors.shape[1]), np.float32)]
    sequences = sequence_files(night).dataset()
    for batch in sequences.to_batches(HISTORY_COLUMNS, batch_size=USERS_PER_BATCH):
        data = to_dataset([batch])
        clicks = data.histories_in(data.users, model.items).clicks
        rows = np.flatnonzero(clicks.lengths)
        latest = clicks.take(rows).fading(LATEST_CLICKS, HALF_LIFE_CLICKS)
        own, weights = map(torch.from_numpy, latest)
        found.append(F.embedding_bag(own, vectors, mode="sum", per_sample_weights=weights).numpy())
        ids += data.users.vocabulary.lookup(rows)
    order = np.argsort(np.array(ids, object))  # whatever files Spark put them in
    return [ids[row] for row in order], np.concatenate(found)[order]


def _write_similar(night: Night, table: Table, points: Points) -> float:
    ids = pa.array(points[0], pa.string())
    found = nearest(points[1], night.config.publish.similar)
    rows, positions = np.nonzero(found.indexes != UNKNOWN)
    columns = {
        table.key[1]: ids.take(rows),
        "rank": positions + 1,
        "similar_id": ids.take(found.indexes[rows, positions]),
        "score": found.cosines[rows, positions],
    }
    night.project.tables.write_date(table, pa.table(columns), night.date)
    return found.recall
