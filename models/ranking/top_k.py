"""The cut to K, and the lists that it gives."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from models.base import Candidates, Model
from models.data.dataset import Dataset
from models.data.vocabulary import UNKNOWN, Vocabulary

BLOCK = 64


@dataclass(frozen=True)
class Lists:
    """Row r holds the best items of the r-th history, best first; a short list ends in UNKNOWN."""

    vocabulary: Vocabulary
    items: np.ndarray  # [users, K]
    scores: np.ndarray  # [users, K]
    from_fallback: np.ndarray  # [users]

    @classmethod
    def of(cls, batches: Iterable[Candidates], model: Model, data: Dataset, k: int) -> "Lists":
        """Each user's `k` best candidates; a user who is in no batch gets an empty list."""
        items = np.full((len(data.histories), k), UNKNOWN, np.int32)
        scores = np.full(items.shape, -np.inf, np.float32)
        for batch in batches:
            best = top_candidates(batch, k)
            found = best.items.shape[1]
            items[best.rows, :found] = best.items.where(best.mask, UNKNOWN).cpu().numpy()
            scores[best.rows, :found] = best.scores.cpu().numpy()
        return cls(model.items.vocabulary, items, scores, np.zeros(len(items), bool))

    def items_in(self, vocabulary: Vocabulary) -> np.ndarray:
        """The items as indexes of another vocabulary."""
        return self.vocabulary.translate(self.items, vocabulary)


def top_candidates(candidates: Candidates, k: int) -> Candidates:
    """Each user's `k` best candidates, best first."""
    positions = top_k(candidates.scores, k)
    items, scores = candidates.items.gather(1, positions), candidates.scores.gather(1, positions)
    return candidates._replace(items=items, scores=scores)


def top_k(scores: Tensor, k: int) -> Tensor:
    """The positions of each row's `k` highest scores; of equal scores the earlier one wins."""
    blocks = scores.shape[1] // BLOCK
    if blocks <= 2 * k:
        # The score's bits, made to sort as integers, above the reversed position: no two keys tie.
        bits = (scores + 0.0).view(torch.int32)
        keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long() << 32
        keys -= torch.arange(scores.shape[1], device=scores.device)
        return keys.topk(min(k, scores.shape[1]), dim=1).indices
    # The best k lie in the k blocks with the highest maxima, and a maximum is far cheaper to find.
    maxima = scores[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)).amax(dim=2)
    starts = top_k(maxima, k).sort(dim=1).values * BLOCK
    inside = (starts[:, :, None] + torch.arange(BLOCK, device=scores.device)).flatten(1)
    tail = torch.arange(blocks * BLOCK, scores.shape[1], device=scores.device)
    positions = torch.cat([inside, tail.expand(len(scores), -1)], dim=1)
    return positions.gather(1, top_k(scores.gather(1, positions), k))
