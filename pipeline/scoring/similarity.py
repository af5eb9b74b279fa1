"""A network's item embeddings, and the table `similar_users` that is made from them."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from models.artifacts import load_model
from models.base import Embedding, Model
from models.data.products import Products
from models.device import prepare_process
from models.ranking.neighbours import nearest
from models.registry import MODELS, model_class
from pipeline.runs.context import Night
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.products import products_of
from pipeline.scoring.related import related_rows
from pipeline.scoring.spread import spread_of
from pipeline.scoring.training_data import USERS_PER_BATCH, sequence_files
from pipeline.tables.declarations import SIMILAR_USERS

LATEST_CLICKS, HALF_LIFE_CLICKS = 50, 25
Points = tuple[list[str], np.ndarray]


def write_similar_users(night: Night, folder: Path | None) -> float | None:
    """From the model in that folder, if there is one. Returns the recall of the search."""
    project, k = night.project, night.config.publish.similar
    if folder is None or not k:
        project.tables.write(SIMILAR_USERS, SIMILAR_USERS.schema.empty_table(), [night.date])
        return None
    ids, vectors = _users(night, *load_embeddings(night, folder), products_of(project))
    found = nearest(vectors, k, spread=spread_of(project))
    related = ids, found.indexes, found.cosines
    rows = related_rows(SIMILAR_USERS, related, [[id_] for id_ in ids], list(ids))
    project.tables.write_date(SIMILAR_USERS, rows, night.date)
    return found.recall


def load_embeddings(night: Night, folder: Path) -> tuple[Model, torch.Tensor]:
    """The model, and its items' directions."""
    prepare_process(night.config.thread_count)
    model = load_model(folder)
    assert isinstance(model, Embedding)
    return model, F.normalize(model.embeddings().detach(), dim=1)


def embedding_model(names: Collection[str]) -> str | None:
    """The first of these models that has item embeddings."""
    return next((m for m in MODELS if m in names and issubclass(model_class(m), Embedding)), None)


def _users(night: Night, model: Model, vectors: torch.Tensor, products: Products) -> Points:
    """A user is the mean of their latest clicks, which also places users new since training."""
    ids: list[str] = []
    found = [np.zeros((0, vectors.shape[1]), np.float32)]
    sequences = sequence_files(night).dataset()
    for batch in sequences.to_batches(HISTORY_COLUMNS, batch_size=USERS_PER_BATCH):
        data = products.pooled(to_dataset([batch], night.config.zone))
        clicks = data.histories_in(data.users, model.items).clicks
        rows = np.flatnonzero(clicks.lengths)
        latest = clicks.take(rows).fading(LATEST_CLICKS, HALF_LIFE_CLICKS)
        own, weights = map(torch.from_numpy, latest)
        found.append(F.embedding_bag(own, vectors, mode="sum", per_sample_weights=weights).numpy())
        ids += data.users.vocabulary.lookup(rows)
    order = np.argsort(np.array(ids, object))  # whatever files Spark put them in
    return [ids[row] for row in order], np.concatenate(found)[order]
