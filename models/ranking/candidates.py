"""Which items a model gets to order for each user. B: users."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch

from models.base import Candidates, Model, Plane, Scorer
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.ranking.ranker import Blend
from models.ranking.rules import ItemFilter, Policy
from models.ranking.sources import own_sources
from models.ranking.top_k import Lists, top_candidates

SCORES_PER_BATCH = 1 << 26
MAX_BATCH_USERS, MAX_BLEND_USERS = 1024, 256

# By model, its best items of the whole catalogue, in batches of users.
Retrieved = dict[str, list[Candidates]]


class Pool(NamedTuple):
    """What the sources found for a batch of users."""

    rows: np.ndarray  # [B] the users' rows in the data
    histories: Histories
    sources: dict[str, np.ndarray]  # [B, any] items, padded with UNKNOWN; none: every item
    planes: dict[str, Plane] | None = None


class CandidateSelector:
    """Takes a model's candidates from its sources, or from the whole catalogue if it has none."""

    def __init__(self, models: Mapping[str, Model], policy: Policy) -> None:
        self.models, self.policy = models, policy
        self.filters = {
            name: ItemFilter(policy.items, model.items.vocabulary.ids)
            for name, model in models.items()
        }
        self.retrieval = {
            name: model.config.retrieval(models, bool(policy.serendipity))
            for name, model in models.items()
        }

    def retrieve(self, data: Dataset, names: Collection[str], depth: int) -> Retrieved:
        """Rank the catalogue once for each model that gives candidates to any of `names`."""
        depths: dict[str, int] = {}
        for name in names:
            for source, count in self.retrieval[name].items():
                depths[source] = max(depths.get(source, depth), count)
        return {name: list(self.select(name, data, most, {})) for name, most in depths.items()}

    def select(
        self, name: str, data: Dataset, depth: int, given: Retrieved | np.ndarray
    ) -> Iterable[Candidates]:
        """In batches, a model's candidates for lists of up to `depth` items, with its scores."""
        if isinstance(given, dict) and name in given:
            return (top_candidates(batch, depth) for batch in given[name])
        scorer = self.models[name].eval().scorer()
        return (
            self.scored(name, scorer, pool, depth) for pool in self.pools(name, data, depth, given)
        )

    def pools(
        self, name: str, data: Dataset, depth: int, given: Retrieved | np.ndarray
    ) -> Iterator[Pool]:
        """Other models' best items and a blend's own sources', or else the `given` items.

        A user whom the model cannot score is left out.
        """
        model = self.models[name]
        vocabulary, histories = model.items.vocabulary, data.histories_in(model.users, model.items)
        if isinstance(given, np.ndarray):
            found = {"given": data.items.vocabulary.translate(given, vocabulary)}
        else:
            found = {
                source: Lists.of(
                    given[source], self.models[source], data, max(count, depth)
                ).items_in(vocabulary)
                for source, count in self.retrieval[name].items()
            }
        rows = np.flatnonzero(model.can_score(histories))
        rows = rows[np.argsort(histories.clicks.lengths[rows], kind="stable")]
        per_user = sum(each.shape[1] for each in found.values()) or len(model.items)
        size = min(max(SCORES_PER_BATCH // per_user, 1), MAX_BATCH_USERS)
        size = MAX_BLEND_USERS if isinstance(model, Blend) else size
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            own, sources = histories.take(batch), {s: items[batch] for s, items in found.items()}
            planes = model.planes(own) if isinstance(model, Blend) else None
            if isinstance(model, Blend) and isinstance(given, dict) and (found or planes):
                permitted, exclude_seen = self.filters[name].permitted, self.policy.exclude_seen
                sources |= own_sources(model.config, own, planes or {}, permitted, exclude_seen)
            yield Pool(batch, own, sources, planes)

    def scored(self, name: str, scorer: Scorer, pool: Pool, depth: int) -> Candidates:
        """Each user's best candidates. Seen and excluded items go before the cut."""
        model, permitted, own = self.models[name], self.filters[name].permitted, pool.histories
        if not pool.sources:
            scores = model.finite(scorer(own, None).float())
            indexes = torch.arange(len(model.items), device=model.device).expand_as(scores)
            scores[:, np.flatnonzero(~permitted)] = -torch.inf
            if self.policy.exclude_seen:
                scores[own.rows, own.items] = -torch.inf
        else:
            items = _union(pool.sources.values())
            indexes = torch.from_numpy(items.clip(min=0)).long().to(model.device)
            scores = model.finite(scorer(own, indexes).float())
            excluded = (items == UNKNOWN) | ~permitted[items]
            if self.policy.exclude_seen:
                excluded |= own.has(np.arange(len(own))[:, None], items)
            scores.masked_fill_(torch.from_numpy(excluded).to(model.device), -torch.inf)
        candidates = Candidates(pool.rows, own, indexes, scores, pool.planes)
        return top_candidates(candidates, max(depth, model.rerank_depth))


def _union(sources: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's distinct items in rising order, after as little padding as the batch allows."""
    items = np.sort(np.concatenate(list(sources), axis=1), axis=1)
    items[np.diff(items, axis=1, prepend=UNKNOWN) == 0] = UNKNOWN
    return np.sort(items, axis=1)[:, -max((items != UNKNOWN).sum(axis=1).max(), 1) :]
