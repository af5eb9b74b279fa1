"""Why an item is on a list, and how unexpected it is. U: users, K: ranks, H: latest clicks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Embedding, Model
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.interests import modes, unexpectedness
from models.popular.config import FALLBACK
from models.ranking.top_k import Lists

REASONS = ("history", "trending", "bought_before")
HISTORY, TRENDING, BOUGHT_BEFORE = range(3)
NAMED_ITEMS = 3
LATEST_CLICKS = 24
INTEREST_DIM = 3
USERS_AT_ONCE = 256


class Reasons(NamedTuple):
    kinds: np.ndarray  # [U, K] indexes into REASONS
    items: np.ndarray  # [U, K, NAMED_ITEMS] the clicks that weighed most, padded with UNKNOWN
    vocabulary: Vocabulary  # of `items`
    unexpectedness: np.ndarray  # [U, K]; NaN with no click, or no model that has embeddings


@torch.inference_mode()
def explain(
    name: str, models: Mapping[str, Model], data: Dataset, all_lists: Mapping[str, Lists]
) -> Reasons:
    """The reasons for `all_lists[name]`, by that model's embeddings or else the next model's.

    An item is `trending` if `popular`'s list has it too, or if no click speaks for it.
    """
    lists, popular = all_lists[name], all_lists.get(FALLBACK)
    model = next((m for m in (models[name], *models.values()) if isinstance(m, Embedding)), None)
    named = np.full((*lists.items.shape, NAMED_ITEMS), UNKNOWN, np.int32)
    surprise = np.full(lists.items.shape, np.nan)
    vocabulary = model.items.vocabulary if model else Vocabulary()
    if model:
        clicks = data.histories_in(model.users, model.items).clicks.tail(LATEST_CLICKS)
        listed, vectors = lists.items_in(vocabulary), F.normalize(model.embeddings(), dim=1)
        clicking = np.flatnonzero(clicks.lengths)
        for start in range(0, len(clicking), USERS_AT_ONCE):
            rows = clicking[start : start + USERS_AT_ONCE]
            some, items = clicks.take(rows), torch.from_numpy(listed[rows].clip(min=0)).long()
            named[rows] = _weightiest(model.influences(some, items), some)
            own, mask = map(torch.from_numpy, some.padded(LATEST_CLICKS))
            surprise[rows] = unexpectedness(vectors[items], modes(vectors[own], mask), mask)
        named[listed == UNKNOWN], surprise[listed == UNKNOWN] = UNKNOWN, np.nan
    trending = (named[..., 0] == UNKNOWN) | lists.from_fallback[:, None]
    if popular is not None:
        also = popular.items_in(lists.vocabulary)
        trending |= (lists.items[:, :, None] == also[:, None]).any(axis=2)
    in_data = lists.items_in(data.items.vocabulary)
    again = data.histories.clicks.has(np.arange(len(in_data))[:, None], in_data)
    kinds = np.select([again & (in_data != UNKNOWN), trending], [BOUGHT_BEFORE, TRENDING], HISTORY)
    named[kinds != HISTORY] = UNKNOWN
    return Reasons(kinds, named, vocabulary, surprise)


def _weightiest(influences: Tensor, clicks: Histories) -> np.ndarray:
    """[U, K, any H] -> [U, K, NAMED_ITEMS]; the clicks on one item count together."""
    items, mask = map(torch.from_numpy, clicks.padded(max(influences.shape[2], NAMED_ITEMS)))
    influences = F.pad(influences, (0, items.shape[1] - influences.shape[2]))
    same = (items[:, :, None] == items[:, None]) & mask[:, :, None] & mask[:, None]
    is_first = ~same.tril(-1).any(dim=2)
    weights, positions = ((influences @ same.float()) * is_first[:, None]).topk(NAMED_ITEMS, dim=2)
    chosen = items[:, None].expand(-1, positions.shape[1], -1).gather(2, positions)
    return chosen.where(weights > 0, UNKNOWN).numpy()


@torch.inference_mode()
def interests_of(model: Embedding, clicks: np.ndarray) -> list[list[int]]:
    """One user's latest clicked items, grouped by interest, the largest group first."""
    items = list(dict.fromkeys(clicks[-LATEST_CLICKS:].tolist()))
    points = F.normalize(model.embeddings()[items], dim=1)
    # In all their dimensions a few points are about equally far apart, and make one cluster.
    directions, spreads, _ = torch.linalg.svd(points - points.mean(dim=0), full_matrices=False)
    points = (directions * spreads)[None, :, :INTEREST_DIM]
    centres = modes(points, torch.ones(1, len(items), dtype=torch.bool))[0]
    groups: dict[int, list[int]] = {}
    for item, group in zip(items, centres.unique(dim=0, return_inverse=True)[1], strict=True):
        groups.setdefault(int(group), []).append(item)
    return sorted(groups.values(), key=len, reverse=True)
