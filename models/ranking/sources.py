"""The blend's own sources of candidates, beside other models' lists. B: users."""

from collections.abc import Mapping

import numpy as np
import torch

from models.base import Plane
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.ranking.config import BlendConfig
from models.ranking.top_k import top_k


def own_sources(
    config: BlendConfig,
    histories: Histories,
    planes: Mapping[str, Plane],
    permitted: np.ndarray,
    exclude_seen: bool,
) -> dict[str, np.ndarray]:
    """By source, [B, any] items, padded with UNKNOWN."""
    found = {} if exclude_seen else {"repeats": histories.clicks.favourites(config.repeats)}
    for name, plane in planes.items():
        is_own = plane.items.ndim == 2
        if is_own and exclude_seen:
            continue
        scores = plane.scores * torch.from_numpy(permitted)[plane.items]
        if exclude_seen:
            place = np.full(len(permitted), UNKNOWN)
            place[plane.items.numpy()] = np.arange(len(plane.items))
            seen = place[histories.items] != UNKNOWN
            scores[histories.rows[seen], place[histories.items[seen]]] = 0
        best = top_k(scores, config.repeats if is_own else config.per_source)
        items = plane.items.expand_as(scores).gather(1, best)
        found[name] = items.where(scores.gather(1, best) > 0, UNKNOWN).numpy()
    return found
