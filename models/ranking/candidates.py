"""Which items a model gets to order for each user. B: users."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import torch

from models.base import Candidates, Model
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.ranking.ranker import Blend
from models.ranking.rules import ItemFilter, Policy
from models.ranking.top_k import Lists, top_candidates

SCORES_PER_BATCH = 1 << 26
MAX_BATCH_USERS = 1024

# By model, its best items of the whole catalogue, in batches of users.
Retrieved = dict[str, list[Candidates]]


def own_favourites(blend: Blend, histories: Histories, policy: Policy) -> np.ndarray:
    """Each user's most clicked items, where lists may repeat them."""
    return histories.clicks.favourites(0 if policy.exclude_seen else blend.config.repeats)


# The blend's sources beside other models' lists. Each gives [B, any] items, padded with UNKNOWN.
SOURCES = [
    own_favourites,
]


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
        return {name: list(self.scored(name, data, None, most)) for name, most in depths.items()}

    def select(
        self, name: str, data: Dataset, depth: int, given: Retrieved | np.ndarray
    ) -> Iterable[Candidates]:
        """In batches, a model's candidates for lists of up to `depth` items, with its scores."""
        if isinstance(given, np.ndarray):
            items = data.items.vocabulary.translate(given, self.models[name].items.vocabulary)
            return self.scored(name, data, items, depth)
        found = [
            Lists.of(given[source], self.models[source], data, max(count, depth))
            for source, count in self.retrieval[name].items()
        ]
        if found:
            return self.scored(name, data, self.merged(name, data, found), depth)
        if name in given:
            return (top_candidates(batch, depth) for batch in given[name])
        return self.scored(name, data, None, depth)

    def merged(self, name: str, data: Dataset, found: Iterable[Lists]) -> np.ndarray:
        """[B, any]: the items of other models' lists and, for a blend, those of SOURCES."""
        model = self.models[name]
        parts = [lists.items_in(model.items.vocabulary) for lists in found]
        if isinstance(model, Blend):
            histories = data.histories_in(model.users, model.items)
            parts += [source(model, histories, self.policy) for source in SOURCES]
        return np.concatenate(parts, axis=1)

    def scored(
        self, name: str, data: Dataset, items: np.ndarray | None, depth: int
    ) -> Iterator[Candidates]:
        """Score `items` [B, any], or the whole catalogue, and yield each user's best in batches.

        Seen and excluded items go before the cut. A user whom the model cannot score is left out.
        """
        model, permitted = self.models[name].eval(), self.filters[name].permitted
        histories = data.histories_in(model.users, model.items)
        scorable = model.can_score(histories)
        if items is not None:
            items = np.sort(items, axis=1)
            items[np.diff(items, axis=1, prepend=UNKNOWN) == 0] = UNKNOWN  # found by two sources
            scorable = scorable & (items != UNKNOWN).any(axis=1)
        rows = np.flatnonzero(scorable)
        rows = rows[np.argsort(histories.clicks.lengths[rows], kind="stable")]
        per_user = len(model.items) if items is None else items.shape[1]
        size = min(max(SCORES_PER_BATCH // per_user, 1), MAX_BATCH_USERS)
        scorer, device = model.scorer(), model.device
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            own = histories.take(batch)
            if items is None:
                scores = model.finite(scorer(own, None).float())
                indexes = torch.arange(per_user, device=device).expand_as(scores)
                scores[:, np.flatnonzero(~permitted)] = -torch.inf
                if self.policy.exclude_seen:
                    scores[own.rows, own.items] = -torch.inf
            else:
                some = items[batch]
                indexes = torch.from_numpy(some.clip(min=0)).long().to(device)
                scores = model.finite(scorer(own, indexes).float())
                excluded = (some == UNKNOWN) | ~permitted[some]
                if self.policy.exclude_seen:
                    excluded |= own.has(np.arange(len(own))[:, None], some)
                scores.masked_fill_(torch.from_numpy(excluded).to(device), -torch.inf)
            yield top_candidates(
                Candidates(batch, own, indexes, scores), max(depth, model.rerank_depth)
            )
