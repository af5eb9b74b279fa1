"""Cold-start items have features and no event. Each gets the mean weights of its neighbours."""

import numpy as np
import torch
import torch.nn.functional as F

from models.base import Model
from models.data.dataset import Entities
from models.data.features import Features
from models.data.vocabulary import UNKNOWN
from models.layers import FeatureRows
from models.ranking.top_k import top_k

NEIGHBOURS = 10
# A neighbour whose cosine is this much lower counts 1/e as much.
TEMPERATURE = 0.05
MAX_SEARCHED = 50_000
ROWS_AT_ONCE = 512


@torch.no_grad()
def with_cold_start_items(model: Model, catalogue: Entities, most: int) -> Model:
    """A copy that also scores up to `most` of the catalogue's unknown items."""
    known, features = model.items, catalogue.features.continuing(model.items.features.names)
    is_new = (catalogue.map_to(known.vocabulary) == UNKNOWN) & features.values.any(axis=1)
    searched = torch.from_numpy(np.flatnonzero(known.features.values.any(axis=1))[:MAX_SEARCHED])
    if not (model.supports_cold_start and most and is_new.any() and len(searched)):
        return model
    vocabulary = known.vocabulary.extended(catalogue.vocabulary.lookup(np.flatnonzero(is_new)))
    vocabulary = known.vocabulary.extended(vocabulary.ids[: len(known) + most])
    items = Entities(vocabulary, features.take(catalogue.vocabulary.indexes(vocabulary.ids)))
    grown = model.cpu().grown(model.users, items)
    before = model.state_dict()
    by_item = [
        tensor
        for name, tensor in grown.state_dict().items()
        if tensor.shape[:1] == (len(items),) and before[name].shape[:1] == (len(known),)
    ]
    directions = _directions(items.features, searched)
    for rows in torch.arange(len(known), len(items)).split(ROWS_AT_ONCE):
        cosines = _directions(items.features, rows) @ directions.T
        nearest = top_k(cosines, NEIGHBOURS)
        weights = (cosines.gather(1, nearest) / TEMPERATURE).softmax(dim=1)
        for tensor in by_item:
            tensor[rows] = torch.einsum("bn,bn...->b...", weights, tensor[searched[nearest]])
    return grown.eval()


def _directions(features: Features, rows: torch.Tensor) -> torch.Tensor:
    return F.normalize(FeatureRows(features.take(rows.numpy()))(torch.arange(len(rows))), dim=1)
