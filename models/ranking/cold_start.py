"""Cold-start items have features or text, and no event. Each gets its neighbours' mean weights."""

from collections.abc import Sequence

import numpy as np
import torch

from models.base import Model
from models.data.dataset import Entities
from models.ranking.top_k import top_k

NEIGHBOURS = 10
# A neighbour whose cosine is this much lower counts 1/e as much.
TEMPERATURE = 0.05
MAX_SEARCHED, MAX_DIM = 50_000, 512
ROWS_AT_ONCE = 512


@torch.no_grad()
def with_cold_start_items(
    model: Model, catalogue: Entities, most: int, unavailable: Sequence[str] = ()
) -> Model:
    """A copy that also scores up to `most` unknown items, with the unavailable only if all fit."""
    known, features = model.items, catalogue.features.continuing(model.items.features.names)
    new = catalogue.new_to(known.vocabulary, most, unavailable)
    described = features.take(known.map_to(catalogue.vocabulary)).described
    searched = np.flatnonzero(described)[:MAX_SEARCHED]
    if not (model.supports_cold_start and len(new) and len(searched)):
        return model
    vocabulary = known.vocabulary.extended(new.vocabulary.ids)
    items = Entities(vocabulary, features.take(catalogue.vocabulary.indexes(vocabulary.ids)))
    grown = model.cpu().grown(model.users, items)
    before = model.state_dict()
    by_item = [
        tensor
        for name, tensor in grown.state_dict().items()
        if tensor.shape[:1] == (len(items),) and before[name].shape[:1] == (len(known),)
    ]
    directions = torch.from_numpy(items.features.directions(searched, MAX_DIM))
    for rows in torch.arange(len(known), len(items)).split(ROWS_AT_ONCE):
        cosines = torch.from_numpy(items.features.directions(rows.numpy(), MAX_DIM))
        cosines = cosines @ directions.T
        nearest = top_k(cosines, NEIGHBOURS)
        weights = (cosines.gather(1, nearest) / TEMPERATURE).softmax(dim=1)
        for tensor in by_item:
            neighbours = tensor[torch.from_numpy(searched)[nearest]].float()
            tensor[rows] = torch.einsum("bn,bn...->b...", weights, neighbours).to(tensor.dtype)
    return grown.eval()
