"""The tables `similar_items` and `similar_users`, from a network's item embeddings."""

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
from models.ranking.variants import for_products
from models.registry import MODELS, model_class
from pipeline.runs.context import Night
from pipeline.scoring.arrow import HISTORY_COLUMNS, to_dataset
from pipeline.scoring.policy import Policies
from pipeline.scoring.products import products_of
from pipeline.scoring.related import write_related
from pipeline.scoring.spread import spread_of
from pipeline.scoring.training_data import USERS_PER_BATCH, sequence_files
from pipeline.tables.declarations import SIMILAR_ITEMS, SIMILAR_USERS, Table

LATEST_CLICKS, HALF_LIFE_CLICKS = 50, 25
Points = tuple[list[str], np.ndarray]


def write_similar_items(night: Night, folder: Path | None, policies: Policies) -> float | None:
    """From the model in that folder, if there is one. Returns the recall of the search."""
    if not (found := _embeddings(night, SIMILAR_ITEMS, folder)):
        return None
    vocabulary, vectors = found[0].items.vocabulary, found[1].numpy()
    rules = for_products(policies.main, policies.products).items
    listable = np.flatnonzero(rules.permits(vocabulary.ids))
    items = vocabulary.lookup(listable), vectors[listable]
    return _write_similar(night, SIMILAR_ITEMS, items, policies)


def write_similar_users(night: Night, folder: Path | None) -> float | None:
    if not (found := _embeddings(night, SIMILAR_USERS, folder)):
        return None
    users = _users(night, *found, products_of(night.project))
    return _write_similar(night, SIMILAR_USERS, users, None)


def _embeddings(
    night: Night, table: Table, folder: Path | None
) -> tuple[Model, torch.Tensor] | None:
    """The model and its items' directions. Where no list can be made, the night's is emptied."""
    if folder is None or not night.config.publish.similar:
        night.project.tables.write(table, table.schema.empty_table(), [night.date])
        return None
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


def _write_similar(night: Night, table: Table, points: Points, policies: Policies | None) -> float:
    found = nearest(points[1], night.config.publish.similar, spread=spread_of(night.project))
    write_related(night, table, (points[0], found.indexes, found.cosines), policies)
    return found.recall
