"""The blend's own sources of candidates, beside other models' lists. B: users."""

from collections.abc import Mapping

import numpy as np
import torch

from models.base import Plane
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.ranking.config import BlendConfig
from models.ranking.eligibility import Eligibility
from models.ranking.rules import Policy
from models.ranking.top_k import top_k


def own_sources(
    config: BlendConfig,
    histories: Histories,
    planes: Mapping[str, Plane],
    policy: Policy,
    eligible: Eligibility,
) -> dict[str, np.ndarray]:
    """By source, [B, any] items, padded with UNKNOWN."""
    found = {} if policy.exclude_seen else {"repeats": histories.clicks.favourites(config.repeats)}
    for name, plane in planes.items():
        is_own = plane.items.ndim == 2
        if policy.exclude_seen if is_own else policy.only_seen:
            continue
        if is_own:
            scores = plane.scores * torch.from_numpy(eligible.of(plane.items.numpy()))
        else:
            scores = eligible.masked(plane.scores, plane.items.numpy(), 0)
        best = top_k(scores, config.repeats if is_own else config.per_source)
        items = plane.items.expand_as(scores).gather(1, best)
        found[name] = items.where(scores.gather(1, best) > 0, UNKNOWN).numpy()
    return found
