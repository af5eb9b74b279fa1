"""Why an item is on a list, and how unexpected it is. U: users, K: ranks, H: latest clicks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import Embedding, Model
from models.data.dataset import Dataset
from models.data.histories import Histories, pair_keys
from models.data.products import Products
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.features.counts import Counts
from models.interests import modes, unexpectedness
from models.ranking.candidates import union
from models.ranking.carriers import COUNTS, Carrier
from models.ranking.ranker import Blend
from models.ranking.top_k import Lists

REASONS = (
    *("history", "trending", "bought_before"),
    *("due_again", "bought_with", "similar_customers", "new", "pinned"),
)
HISTORY, TRENDING, BOUGHT_BEFORE, DUE_AGAIN, BOUGHT_WITH, SIMILAR_CUSTOMERS, NEW, PINNED = range(8)
REASON_OF = {
    Carrier.NETWORKS: HISTORY,
    Carrier.COOCCURRENCE: BOUGHT_WITH,
    Carrier.SUCCESSORS: BOUGHT_WITH,
    Carrier.EASE: BOUGHT_WITH,
    Carrier.NEIGHBOURS: SIMILAR_CUSTOMERS,
    Carrier.LIKENESS: HISTORY,
    Carrier.POPULARITY: TRENDING,
    Carrier.DUE: DUE_AGAIN,
    Carrier.NEW: NEW,
    Carrier.PIN: PINNED,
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


@torch.inference_mode()
def explain(
    name: str, models: Mapping[str, Model], data: Dataset, lists: Lists, popular: Lists | None
) -> Reasons:
    """The reasons for a model's lists. A carrier that can name no item gives way to the networks.

    What they carry is `trending` if `popular`'s list has it too, or if no click speaks for it.
    """
    in_data, carriers = lists.items_in(data.items.vocabulary), lists.carriers.copy()
    again = data.histories.clicks.has(np.arange(len(in_data))[:, None], in_data)
    again &= (in_data != UNKNOWN) & (carriers != Carrier.PIN)
    named, surprise = _by_embeddings((models[name], *models.values()), data, lists)
    for carrier, (key, *_) in COUNTS.items():
        carried = (carriers == carrier) & (lists.items != UNKNOWN) & ~again
        if carried.any():
            found = _by_counts(cast(Blend, models[name]), key, data, lists, carried)
            is_named = carried & (found[..., 0] != UNKNOWN)
            named[is_named], carriers[carried & ~is_named] = found[is_named], Carrier.NETWORKS
    kinds = np.array([REASON_OF[each] for each in Carrier])[carriers]
    is_usual = named[..., 0] == UNKNOWN
    if popular is not None:
        is_usual |= (lists.items[:, :, None] == popular.items_in(lists.vocabulary)[:, None]).any(2)
    kinds[(carriers == Carrier.NETWORKS) & is_usual] = TRENDING
    kinds[again & (kinds != DUE_AGAIN)] = BOUGHT_BEFORE
    named[~np.isin(kinds, (HISTORY, BOUGHT_WITH, SIMILAR_CUSTOMERS))] = UNKNOWN
    named[kinds == DUE_AGAIN, 0] = in_data[kinds == DUE_AGAIN]
    return Reasons(kinds, named, data.items.vocabulary, surprise)


def _by_embeddings(
    models: Iterable[Model], data: Dataset, lists: Lists
) -> tuple[np.ndarray, np.ndarray]:
    """The named items and the unexpectedness, by the first model that has embeddings."""
    named = np.full((*lists.items.shape, NAMED_ITEMS), UNKNOWN, np.int32)
    surprise = np.full(lists.items.shape, np.nan)
    if (model := next((each for each in models if isinstance(each, Embedding)), None)) is None:
        return named, surprise
    clicks = data.histories_in(model.users, model.items).clicks.tail(LATEST_CLICKS)
    listed = lists.items_in(model.items.vocabulary)
    vectors = F.normalize(model.embeddings(), dim=1).cpu()
    for rows, some, items in _batches(clicks, listed, listed.shape[1] * (clicks.lengths > 0)):
        named[rows] = _weightiest(model.influences(some, items), some)
        own, mask = map(torch.from_numpy, some.padded(LATEST_CLICKS))
        surprise[rows] = unexpectedness(vectors[items], modes(vectors[own], mask), mask)
    named[listed == UNKNOWN], surprise[listed == UNKNOWN] = UNKNOWN, np.nan
    return model.items.vocabulary.translate(named, data.items.vocabulary), surprise


def _by_counts(
    blend: Blend, key: str, data: Dataset, lists: Lists, carried: np.ndarray
) -> np.ndarray:
    """The named items of the `carried` places, by one of the blend's count features."""
    counts, vocabulary = cast(Counts, blend.counts[key]), blend.items.vocabulary
    clicks = data.histories_in(blend.users, blend.items).clicks
    clicks = clicks.tail(LATEST_CLICKS) if key == "likeness" else clicks.latest.tail(COUNTED_CLICKS)
    listed = np.where(carried, lists.items_in(vocabulary), UNKNOWN)
    distinct = union([listed])  # lists that lie side by side share many items
    named = np.full((*distinct.shape, NAMED_ITEMS), UNKNOWN, np.int32)
    counted = (distinct != UNKNOWN).sum(axis=1) * (clicks.lengths > 0)
    for rows, some, items in _batches(clicks, distinct, counted):
        named[rows, -items.shape[1] :] = _weightiest(counts.influences(some, items), some)
    rows = np.arange(len(listed))[:, None]
    places = np.searchsorted(pair_keys(rows, distinct).ravel(), pair_keys(rows, listed))
    found = named.reshape(-1, NAMED_ITEMS)[places.clip(max=distinct.size - 1)]
    return vocabulary.translate(found, data.items.vocabulary)


def _batches(
    clicks: Histories, listed: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[np.ndarray, Histories, Tensor]]:
    """The users whose count is above 0, with at least that many of their last `listed` items."""
    every = np.argsort(counts, kind="stable")[(counts == 0).sum() :]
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
