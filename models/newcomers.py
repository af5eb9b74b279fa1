"""Items with features and no event yet: each borrows what was learned of those most like it."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from models.base import Model
from models.data.dataset import Entities
from models.data.features import Features
from models.data.vocabulary import UNKNOWN
from models.layers import FeatureRows
from models.ranking import top_k

NEIGHBOURS = 10
# A neighbour whose cosine is this much lower counts 1/e as much.
TEMPERATURE = 0.05
MAX_LENDERS = 50_000
ROWS_AT_ONCE = 512


@torch.no_grad()
def with_newcomers(model: Model[Any], catalogue: Entities, most: int) -> Model[Any]:
    """A copy that also scores up to `most` of the catalogue's items that it does not know."""
    known, features = model.items, catalogue.features.continuing(model.items.features.names)
    is_new = (catalogue.map_to(known.vocabulary) == UNKNOWN) & features.values.any(axis=1)
    lenders = torch.from_numpy(np.flatnonzero(known.features.values.any(axis=1))[:MAX_LENDERS])
    if not (model.takes_newcomers and most and is_new.any() and len(lenders)):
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
    theirs = _directions(items.features, lenders)
    for rows in torch.arange(len(known), len(items)).split(ROWS_AT_ONCE):
        cosines = _directions(items.features, rows) @ theirs.T
        nearest = top_k(cosines, NEIGHBOURS)
        weights = (cosines.gather(1, nearest) / TEMPERATURE).softmax(dim=1)
        for tensor in by_item:
            tensor[rows] = torch.einsum("bn,bn...->b...", weights, tensor[lenders[nearest]])
    return grown.eval()


def _directions(features: Features, rows: torch.Tensor) -> torch.Tensor:
    return F.normalize(FeatureRows(features.take(rows.numpy()))(torch.arange(len(rows))), dim=1)
