"""The cut to K, and the lists that it gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Candidates
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.ranking.rules import ItemFilter, Policy, within_cap

MIN_BLOCK = 4


@dataclass(frozen=True)
class Lists:
    """Row r holds the best items of the r-th history, best first; a short list ends in UNKNOWN.

    Lists by category lie side by side in a row, K places for each.
    """

    vocabulary: Vocabulary
    items: np.ndarray  # [users, K]
    scores: np.ndarray  # [users, K]
    from_fallback: np.ndarray  # [users]
    contributions: np.ndarray  # [users, K] see `contributions.py`
    categories: np.ndarray  # [users, sections] the code of each section's category

    @classmethod
    def empty(cls, vocabulary: Vocabulary, users: int, k: int, sections: int) -> "Lists":
        items = np.full((users, k * sections), UNKNOWN, np.int32)
        scores, contributions = np.full(items.shape, -np.inf, "f4"), np.zeros(items.shape, np.int8)
        categories = np.zeros((users, sections), np.int32)
        return cls(vocabulary, items, scores, np.zeros(users, bool), contributions, categories)

    def put(self, rows: np.ndarray, best: Candidates, categories: np.ndarray) -> None:
        """Fill these rows from at most K candidates a section."""
        self.categories[rows] = categories
        at = rows, slice(best.items.shape[1])
        self.items[at] = best.items.where(best.mask, UNKNOWN).numpy()
        self.scores[at] = best.scores.numpy()
        self.contributions[at] = 0 if best.contributions is None else best.contributions.numpy()

    @classmethod
    def side_by_side(cls, several: Sequence["Lists"]) -> "Lists":
        vocabulary = several[0].vocabulary
        for each in several:
            if each.vocabulary is not vocabulary:
                vocabulary = vocabulary.extended(each.vocabulary.ids)
        return cls(
            vocabulary,
            np.hstack([each.items_in(vocabulary) for each in several]),
            np.hstack([each.scores for each in several]),
            several[0].from_fallback,
            np.hstack([each.contributions for each in several]),
            np.hstack([each.categories for each in several]),
        )

    def with_rows(self, rows: np.ndarray, other: "Lists") -> "Lists":
        """Put `other` in place of these rows. The arrays are changed, not copied."""
        listed = other.vocabulary.lookup(np.unique(other.items[other.items != UNKNOWN]))
        vocabulary = self.vocabulary.extended(listed)
        self.items[rows], self.scores[rows] = other.items_in(vocabulary), other.scores
        self.contributions[rows], self.categories[rows] = other.contributions, other.categories
        return replace(self, vocabulary=vocabulary)

    def items_in(self, vocabulary: Vocabulary) -> np.ndarray:
        """The items as indexes of another vocabulary."""
        return self.vocabulary.translate(self.items, vocabulary)


def top_candidates(candidates: Candidates, k: int) -> Candidates:
    """Each user's `k` best candidates, best first."""
    return candidates.at(top_k(candidates.scores, k))


def chosen(
    candidates: Candidates, policy: Policy, rules: ItemFilter, categories: np.ndarray
) -> Tensor:
    """The positions of each section's best K that the caps allow, padded with -1."""
    if policy.per_category:
        return top_by_category(candidates, rules.category_codes, categories, policy.k)
    if policy.max_seen is not None:
        candidates = _with_few_seen(candidates, policy.max_seen)
    scores = candidates.scores
    if cap := policy.items.max_per_category:
        order = top_k(scores, scores.shape[1])
        ordered = candidates.at(order)
        codes = rules.category_codes[ordered.items.numpy()]
        kept = torch.from_numpy(within_cap(codes, ordered.mask.numpy(), cap, policy.k))
        scores = scores.scatter(1, order, ordered.scores.where(kept, -torch.inf))
    positions = top_k(scores, policy.k)
    return positions.where(scores.gather(1, positions) > -torch.inf, -1)


def _with_few_seen(candidates: Candidates, most: int) -> Candidates:
    """Without the seen items beyond each user's best so many."""
    rows, scores = np.arange(len(candidates.rows))[:, None], candidates.scores
    is_seen = torch.from_numpy(candidates.histories.has(rows, candidates.items.numpy()))
    best = top_k(scores.where(is_seen, -torch.inf), most)
    return candidates._replace(scores=scores.where((~is_seen).scatter(1, best, True), -torch.inf))


def likeliest_categories(
    ranked: Candidates, log_chances: Tensor, rules: ItemFilter, categories: int, count: int
) -> np.ndarray:
    """[B, count]: the codes of those whose candidates are likeliest together; then the largest."""
    shares = log_chances.masked_fill(~ranked.mask, -1e9).softmax(dim=1) * ranked.mask
    codes = torch.from_numpy(rules.category_codes)[ranked.items].long()
    totals = torch.zeros(len(shares), categories + 1)
    totals.scatter_add_(1, codes.flatten(1), shares[..., None].expand_as(codes).flatten(1))
    totals += 1e-12 * torch.from_numpy(rules.category_sizes)
    return 1 + top_k(totals[:, 1:], count).numpy()


def in_order(best: Candidates, sections: int) -> Candidates:
    """With each section sorted by its scores."""
    k = best.items.shape[1] // sections
    order = top_k(best.scores.view(-1, k), k).view(len(best.rows), -1, k)
    return best.at((order + k * torch.arange(sections)[:, None]).flatten(1))


def union(sources: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's distinct items in rising order, after as little padding as the batch allows."""
    items = np.sort(np.concatenate(list(sources), axis=1), axis=1)
    items[np.diff(items, axis=1, prepend=UNKNOWN) == 0] = UNKNOWN
    return np.sort(items, axis=1)[:, -max((items != UNKNOWN).sum(axis=1).max(), 1) :]


def top_by_category(
    candidates: Candidates, codes: np.ndarray, categories: np.ndarray, k: int
) -> Tensor:
    """The positions of the `k` best of each of a user's `categories` in turn, padded with -1.

    `codes` [items, any] holds each item's categories, numbered from 1.
    """
    items = candidates.items
    is_whole_catalogue = items.stride(0) == 0
    own = torch.from_numpy(codes).to(items.device)[items[:1] if is_whole_catalogue else items]
    found = []
    for section in torch.from_numpy(categories).to(items.device).T:
        is_shared = bool((section == section[0]).all())
        inside = (own == section[: 1 if is_shared else None, None, None]).any(dim=2)
        columns = inside.any(dim=0).nonzero()[:, 0]
        scores = candidates.scores[:, columns].where(inside[:, columns], -torch.inf)
        best = top_k(scores, k)
        positions = columns[best].where(scores.gather(1, best) > -torch.inf, -1)
        found.append(F.pad(positions, (0, k - best.shape[1]), value=-1))
    return torch.cat(found, dim=1)


def top_k(scores: Tensor, k: int) -> Tensor:
    """The positions of each row's `k` highest scores; of equal scores the earlier one wins."""
    size = int((scores.shape[1] / max(k, 1)) ** 0.5)  # the two passes then cost the same
    if size < MIN_BLOCK or not len(scores):
        # The score's bits, made to sort as integers, above the reversed position: no two keys tie.
        bits = (scores + 0.0).view(torch.int32)
        keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long() << 32
        keys -= torch.arange(scores.shape[1], device=scores.device)
        return keys.topk(min(k, scores.shape[1]), dim=1).indices
    # The best k lie in the k blocks with the highest maxima, and a maximum is far cheaper to find.
    maxima = F.max_pool1d(scores.detach(), size)
    starts = top_k(maxima, k).sort(dim=1).values * size
    inside = (starts[:, :, None] + torch.arange(size, device=scores.device)).flatten(1)
    tail = torch.arange(maxima.shape[1] * size, scores.shape[1], device=scores.device)
    positions = torch.cat([inside, tail.expand(len(scores), -1)], dim=1)
    return positions.gather(1, top_k(scores.gather(1, positions), k))
