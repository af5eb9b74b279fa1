"""Which of a user's clicks speak for an item, by the counts. B: users, K: items, H: clicks."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from models.base import Explainer
from models.counts.counts import Counts
from models.counts.log import decayed
from models.data.histories import Histories, padded_ranges
from models.data.vocabulary import UNKNOWN
from models.ranking.contributions import Contribution

TABLES = {
    Contribution.AFTER: "after",
    Contribution.TOGETHER: "together",
    Contribution.EASE: "ease",
    Contribution.LATELY: "lately",
}
HALF_LIFE_CLICKS = 15


def explainers_of(counts: Counts) -> dict[Contribution, Explainer]:
    found: dict[Contribution, Explainer] = {
        each: partial(_by_table, counts, table) for each, table in TABLES.items()
    }
    return found | {Contribution.SIMILARITY: partial(_by_similarity, counts)}


def _by_table(counts: Counts, table: str, clicks: Histories, items: Tensor) -> Tensor:
    return _by_user(clicks, counts.tables[table].at(items.numpy()[clicks.rows], clicks.items)[0])


def _by_similarity(counts: Counts, clicks: Histories, items: Tensor) -> Tensor:
    """A shared value counts for more, the fewer clicks it has."""
    listed = items.numpy()[clicks.rows]
    found = np.zeros(listed.shape, np.float32)
    for values in counts.item_attributes.values.values():
        own = values[clicks.items][:, None]
        is_shared = (values[listed][:, :, :, None] == own[:, :, None]).any(axis=2) & (
            own != UNKNOWN
        )
        found += (is_shared * (1 - counts.arrays["value.share"][own] ** 0.25)).sum(axis=2)
    if (text := counts.items.features.text) is not None:
        own, _ = clicks.padded(clicks.lengths.max())
        vectors = torch.from_numpy(text)
        cosines = (vectors[own].float() @ vectors[items].float().mT).clamp(min=0).numpy()
        found += cosines[clicks.rows, np.arange(len(listed)) - clicks.offsets[clicks.rows]] ** 4
    return _by_user(clicks, found)


def _by_user(clicks: Histories, by_click: np.ndarray) -> Tensor:
    """[clicks, K] -> [B, K, H], in which the later clicks weigh more."""
    back = clicks.offsets[1:][clicks.rows] - 1 - np.arange(len(clicks.items))
    weighted = by_click * decayed(back.astype(np.float32), HALF_LIFE_CLICKS)[:, None]
    events, mask = padded_ranges(clicks.offsets[:-1], clicks.lengths, clicks.lengths.max())
    return torch.from_numpy(weighted[events] * mask[..., None]).mT
