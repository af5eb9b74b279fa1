"""What the ranker learns from: the candidates at a window's start, and which were then clicked.

B: users, P: candidates.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from models.base import Model, Query
from models.data.dataset import Dataset
from models.data.histories import SECONDS_PER_DAY, Histories
from models.data.vocabulary import Vocabulary
from models.evaluation.splits import Window
from models.interests import shares_of
from models.ranking.batch import Batch, batches_of
from models.ranking.blend import Blend, BlendQuery, as_features
from models.ranking.catalogue import Catalogue
from models.ranking.config import BLEND
from models.ranking.rules import MAIN, Policy
from models.ranking.stored import Weights
from models.ranking.top_k import top_k

# An item is taken to have been in the item file for this share of a horizon before its first event.
LEAD = 2 / 7
PRIOR_HITS = 10


class Examples(NamedTuple):
    features: Tensor  # [B, P, features]
    mask: Tensor  # [B, P]
    hits: Tensor  # [B, P]
    clicked: Tensor  # [B] how many items each user clicked, among the candidates or not
    cells: Tensor  # [B, P] equal for the same item in the same window

    @property
    def labels(self) -> Tensor:
        """A hit counts as it does in NDCG: less, the more a user clicked."""
        return self.hits / self.clicked[:, None].sqrt()

    def with_a_hit(self) -> "Examples":
        useful = self.hits.any(dim=1)
        return self if useful.all() else Examples(*(each[useful] for each in self))

    def spread(self) -> Tensor:
        """[features]: the distances from the mean of a user's candidates, summed."""
        means = shares_of(self.mask)[:, None] @ self.features
        return (self.features - means)[self.mask].abs().sum(dim=0)

    def best(self, scores: Tensor, count: int) -> "Examples":
        """Only each user's `count` best candidates, best first."""
        at = top_k(scores.masked_fill(~self.mask, -torch.inf), count)
        rows = torch.arange(len(at))[:, None]
        features, mask, hits, cells = (
            each[rows, at] for each in (self.features, self.mask, self.hits, self.cells)
        )
        return Examples(features, mask, hits, self.clicked, cells)


class Described(NamedTuple):
    examples: Examples
    names: list[str]  # of the features
    base_scores: Tensor  # [B, P, base models]
    activity: Tensor  # [B, ACTIVITY]
    # By candidate source, its share of a user's clicks, summed over users.
    recall: Callable[[], Counter[str]]


def users_in(examples: Iterable[Examples]) -> int:
    return sum(len(each.mask) for each in examples)


def item_effects(examples: list[Examples], linear: Weights) -> list[Tensor]:
    """For each batch [B, P]: the log of an item's hits in its window over those that were expected.

    A promoted item brings thousands of hits, but is one observation. With its effect added to the
    scores, trees and the perceptron have no reason to learn such items by heart.
    """
    cells = torch.cat([each.cells.flatten() for each in examples]).unique(return_inverse=True)[1]
    logits = (linear(each.features).masked_fill(~each.mask, -1e9) for each in examples)
    expected = [
        own.softmax(dim=1) * each.labels.sum(dim=1, keepdim=True)
        for each, own in zip(examples, logits, strict=True)
    ]
    found, usual = (
        cells.bincount(torch.cat([each.flatten() for each in amounts])) + PRIOR_HITS
        for amounts in ([each.labels for each in examples], expected)
    )
    effects = (found / usual).log()[cells].split([each.numel() for each in expected])
    return [own.view_as(each) for own, each in zip(effects, expected, strict=True)]


def at_start_of(window: Window) -> Dataset:
    """What precedes a window, with the new items of that time, where the item file has any now.

    The item file has no history. So those are the items that are still new, and those that got
    their first event early in the window.
    """
    data, histories, new_items = window.before, window.data.histories, window.data.new_items
    if not len(new_items) or window.start_time is None or window.horizon_days is None:
        return data
    is_early = histories.times < window.start_time + LEAD * window.horizon_days * SECONDS_PER_DAY
    early, before = (
        np.bincount(e, minlength=len(data.items))
        for e in (histories.items[is_early], data.histories.items)
    )
    launched = np.flatnonzero((early > 0) & (before == 0))
    launched = launched[data.items.features.take(launched).described]
    return replace(data, new_items=new_items.joined(data.items.take(launched)))


class ExampleMaker:
    """For a blend that has the counts of the window's start."""

    def __init__(self, blend: Blend, base: Mapping[str, Model], window: Window) -> None:
        self.blend, self.base, self.window = blend, list(base), window
        self.catalogue = Catalogue({**base, BLEND: blend}, {MAIN: Policy(1, window.exclude_seen)})

    def __call__(self, rows: np.ndarray, names: list[str] | None = None) -> Iterator[Described]:
        """In batches, for these of the window's rows, with all features or those named."""
        past, truth = self.window.before.take(rows), self.window.truth.take(rows)
        for some in batches_of(self.catalogue, past):
            batch = Batch(self.catalogue, past.take(some), {MAIN: 1})
            sources = batch.sources(BLEND, MAIN)
            candidates = batch.candidates(BLEND, MAIN, sources)
            own, query = truth.take(some[candidates.rows]), cast(BlendQuery, batch.query(BLEND))
            hits_in = partial(_hits, own, self.blend.items.vocabulary, past.items.vocabulary)
            hits = hits_in(candidates.items.numpy()) & candidates.mask.numpy()
            columns = query.columns(candidates, has_repeats=not self.window.exclude_seen)
            names = names or list(columns)
            features, mask = as_features(columns, names, candidates.mask), candidates.mask
            scores = [batch.ask(other, BLEND, candidates, Query.scores) for other in self.base]
            yield Described(
                Examples(
                    features,
                    mask,
                    torch.from_numpy(hits),
                    torch.from_numpy(own.lengths),
                    candidates.items + ((self.window.start_time or 0) << 30),
                ),
                names,
                torch.dstack([torch.zeros(*mask.shape, 0), *scores]),
                torch.from_numpy(query.profile.activity),
                partial(_recall, sources, hits_in, hits, own.lengths),
            )


def _hits(truth: Histories, own: Vocabulary, of_truth: Vocabulary, items: np.ndarray) -> np.ndarray:
    return truth.has(np.arange(len(truth))[:, None], own.translate(items, of_truth))


def _recall(
    sources: Mapping[str, np.ndarray],
    hits_in: Callable[[np.ndarray], np.ndarray],
    all_hits: np.ndarray,
    clicked: np.ndarray,
) -> Counter[str]:
    hits = {name: _once(items, hits_in(items)) for name, items in sources.items()}
    hits["all"] = all_hits
    return Counter({name: (each.sum(axis=1) / clicked).sum() for name, each in hits.items()})


def _once(items: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """As many hits in each row as it has distinct items that are hits."""
    return np.diff(np.sort(np.where(hits, items, -1), axis=1), axis=1, prepend=-1) > 0
