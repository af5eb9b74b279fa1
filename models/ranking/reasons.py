"""Why an item is on a list, and how unexpected it is. U: users, K: ranks, H: latest clicks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Embedding, Explainer, Model
from models.data.dataset import Dataset
from models.data.histories import Histories, pair_keys
from models.data.products import Products
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.interests import modes, unexpectedness
from models.ranking.contributions import Contribution
from models.ranking.influences import explainers_of
from models.ranking.top_k import Lists, union

REASONS = (
    *("history", "trending", "bought_before"),
    *("due_again", "bought_with", "similar_customers", "new", "pinned"),
)
HISTORY, TRENDING, BOUGHT_BEFORE, DUE_AGAIN, BOUGHT_WITH, SIMILAR_CUSTOMERS, NEW, PINNED = range(8)
REASON_OF = {
    Contribution.BASE_MODELS: HISTORY,
    Contribution.AFTER: BOUGHT_WITH,
    Contribution.TOGETHER: BOUGHT_WITH,
    Contribution.EASE: BOUGHT_WITH,
    Contribution.LATELY: SIMILAR_CUSTOMERS,
    Contribution.SIMILARITY: HISTORY,
    Contribution.POPULARITY: TRENDING,
    Contribution.DUE: DUE_AGAIN,
    Contribution.NEW: NEW,
    Contribution.PIN: PINNED,
}
NAMED_ITEMS = 3
LATEST_CLICKS, COUNTED_CLICKS = 24, 60  # what `history` looks back on, and the other reasons
INTEREST_DIM = 3
USERS_AT_ONCE = 256


class Reasons(NamedTuple):
    kinds: np.ndarray  # [U, K] indexes into REASONS
    items: np.ndarray  # [U, K, NAMED_ITEMS] the clicks that weighed most, padded with UNKNOWN
    vocabulary: Vocabulary  # of `items`
    unexpectedness: np.ndarray  # [U, K]; NaN with no click, or no model that has embeddings

    def of(self, ranks: slice) -> "Reasons":
        kinds, items, surprise = (
            e[:, ranks] for e in (self.kinds, self.items, self.unexpectedness)
        )
        return Reasons(kinds, items, self.vocabulary, surprise)

    def as_variants(self, products: Products, data: Dataset) -> "Reasons":
        """Each named product as the variant that its user clicked. `data` is not pooled."""
        items, vocabulary = products.likeliest(self.items, self.vocabulary, data, lambda _: True)
        return self._replace(items=items, vocabulary=vocabulary)


class Reasoner:
    """Gives the reasons for one model's lists. The weights must not change."""

    @torch.inference_mode()
    def __init__(self, name: str, models: Mapping[str, Model]) -> None:
        self.model = models[name]
        self.by_counts = explainers_of(self.model.counts) if self.model.counts else {}
        # The first model that has embeddings speaks for the base models, and gives unexpectedness.
        embedders = (each for each in (self.model, *models.values()) if isinstance(each, Embedding))
        self.embedder = next(embedders, None)
        if self.embedder is not None:
            self.by_embeddings = self.embedder.explainer()
            self.vectors = F.normalize(self.embedder.embeddings(), dim=1).cpu()

    @torch.inference_mode()
    def explain(self, data: Dataset, lists: Lists, popular: Lists | None) -> Reasons:
        """A top contribution that can name no item gives way to the base models.

        Theirs is `trending` if `popular`'s list has the item too, or if no click speaks for it.
        """
        in_data, tops = lists.items_in(data.items.vocabulary), lists.contributions.copy()
        again = data.histories.clicks.has(np.arange(len(in_data))[:, None], in_data)
        again &= (in_data != UNKNOWN) & (tops != Contribution.PIN)
        named = np.full((*tops.shape, NAMED_ITEMS), UNKNOWN, np.int32)
        is_open = (lists.items != UNKNOWN) & ~again
        if self.by_counts:
            own = data.histories_in(self.model.users, self.model.items)
            clicks = own.clicks.latest.tail(COUNTED_CLICKS)
        for top, explainer in self.by_counts.items():
            found = _named(
                self.model, explainer, clicks, data, lists, asked := is_open & (tops == top)
            )
            named[asked] = found[asked]
            tops[asked & (found[..., 0] == UNKNOWN)] = Contribution.BASE_MODELS
        if popular is not None:
            is_usual = (lists.items[:, :, None] == popular.items_in(lists.vocabulary)[:, None]).any(
                2
            )
            is_open &= ~is_usual
        of_base, surprise = tops == Contribution.BASE_MODELS, np.full(tops.shape, np.nan)
        if (model := self.embedder) is not None:
            clicks = data.histories_in(model.users, model.items).clicks.tail(LATEST_CLICKS)
            found = _named(model, self.by_embeddings, clicks, data, lists, is_open & of_base)
            named[of_base] = found[of_base]
            surprise = self._unexpectedness(clicks, lists.items_in(model.items.vocabulary))
        kinds = np.array([REASON_OF[each] for each in Contribution])[tops]
        kinds[of_base & (named[..., 0] == UNKNOWN)] = TRENDING
        kinds[again & (kinds != DUE_AGAIN)] = BOUGHT_BEFORE
        named[kinds == DUE_AGAIN, 0] = in_data[kinds == DUE_AGAIN]
        return Reasons(kinds, named, data.items.vocabulary, surprise)

    def _unexpectedness(self, clicks: Histories, listed: np.ndarray) -> np.ndarray:
        found = np.full(listed.shape, np.nan)
        for rows, some, items in _batches(clicks, listed, listed.shape[1] * (clicks.lengths > 0)):
            own, mask = map(torch.from_numpy, some.padded(some.lengths.max()))
            found[rows] = unexpectedness(self.vectors[items], modes(self.vectors[own], mask), mask)
        return np.where(listed == UNKNOWN, np.nan, found)


def _named(
    model: Model,
    explainer: Explainer,
    clicks: Histories,
    data: Dataset,
    lists: Lists,
    asked: np.ndarray,
) -> np.ndarray:
    """[U, K, NAMED_ITEMS]: for the `asked` ranks, the data's items that weigh most."""
    vocabulary = model.items.vocabulary
    listed = np.where(asked, lists.items_in(vocabulary), UNKNOWN)
    distinct = union([listed])  # lists that lie side by side share many items
    named = np.full((*distinct.shape, NAMED_ITEMS), UNKNOWN, np.int32)
    counts = (distinct != UNKNOWN).sum(axis=1) * (clicks.lengths > 0)
    for rows, some, items in _batches(clicks, distinct, counts):
        named[rows, -items.shape[1] :] = _weightiest(explainer(some, items), some)
    rows = np.arange(len(listed))[:, None]
    positions = np.searchsorted(pair_keys(rows, distinct).ravel(), pair_keys(rows, listed))
    found = named.reshape(-1, NAMED_ITEMS)[positions.clip(max=distinct.size - 1)]
    found[listed == UNKNOWN] = UNKNOWN
    return vocabulary.translate(found, data.items.vocabulary)


def _batches(
    clicks: Histories, listed: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[np.ndarray, Histories, Tensor]]:
    """The users whose count is above 0, with at least that many of their last `listed` items."""
    every = np.lexsort((clicks.lengths, counts))[(counts == 0).sum() :]
    for start in range(0, len(every), USERS_AT_ONCE):
        rows = every[start : start + USERS_AT_ONCE]
        items = listed[rows, -counts[rows].max() :].clip(min=0)
        yield rows, clicks.take(rows), torch.from_numpy(items).long()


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
