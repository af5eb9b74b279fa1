"""Which items a model gets to order for each user. B: users.

Several lists are served in one pass: each has candidates of its own, and they share the scoring.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from models.base import Candidates, Factors, InnerProduct, Model, Plane, Scorer
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.device import CPU
from models.ranking.eligibility import Eligibility
from models.ranking.ranker import Blend
from models.ranking.retrieval import Retriever, Retrievers
from models.ranking.rules import ItemFilter, Policy
from models.ranking.sources import own_sources
from models.ranking.top_k import Lists, top_by_category, top_candidates

SCORES_PER_BATCH, MIN_BATCH_USERS = {"cpu": 1 << 23, "cuda": 1 << 28}, 64
MAX_BATCH_USERS, MAX_BLEND_USERS, BLEND_CANDIDATES = 1024, 256, 1 << 18

Depths = Mapping[str, int]  # by list, how many candidates it is cut from
Batch = dict[str, Candidates]  # by list, for the same users
Retrieved = dict[str, list[Batch]]  # by model, its best items of the whole catalogue


class Pool(NamedTuple):
    """What the sources found for a batch of users."""

    rows: np.ndarray  # [B] the users' rows in the data
    histories: Histories
    eligible: dict[str, Eligibility]  # by list
    # By list and source, [B, any] items, padded with UNKNOWN. With no source, every item.
    sources: dict[str, dict[str, np.ndarray]]
    planes: dict[str, Plane] | None
    factors: dict[Model, Factors]


class CandidateSelector:
    """Takes a model's candidates from its sources, or from the whole catalogue if it has none."""

    def __init__(self, models: Mapping[str, Model], policies: Mapping[str, Policy]) -> None:
        self.models, self.policies = models, policies
        self._filters: dict[tuple[str, str], ItemFilter] = {}
        self._retrievers = {name: Retrievers(model) for name, model in models.items()}

    def filter(self, name: str, key: str) -> ItemFilter:
        """A list's policy in a model's vocabulary."""
        if (name, key) not in self._filters:
            ids = self.models[name].items.vocabulary.ids
            self._filters[name, key] = ItemFilter(self.policies[key], ids)
        return self._filters[name, key]

    def _counts(self, name: str, key: str, depth: int) -> dict[str, int]:
        """How many candidates a list takes from each other model, for each of its sections."""
        policy = self.policies[key]
        counts = self.models[name].config.retrieval(self.models, bool(policy.discovery))
        least = depth if policy.per_category or policy.items.max_per_category else policy.k
        return {source: max(count // policy.sections, least) for source, count in counts.items()}

    def retrieve(self, data: Dataset, wanted: Mapping[str, Depths]) -> Retrieved:
        """Rank the catalogue once for each model that gives candidates to any wanted list."""
        needed: dict[str, dict[str, int]] = {}
        for name, depths in wanted.items():
            for key, depth in depths.items():
                for source, count in self._counts(name, key, depth).items():
                    most = needed.setdefault(source, dict(wanted.get(source, {})))
                    most[key] = max(most.get(key, 0), count)
        return {name: list(self.select(name, data, most, {})) for name, most in needed.items()}

    def select(
        self, name: str, data: Dataset, depths: Depths, given: Retrieved | np.ndarray
    ) -> Iterable[Batch]:
        """In batches, a model's candidates for each list, with its scores."""
        if isinstance(given, dict) and name in given:
            return (
                {key: self._best(name, key, batch[key], depth) for key, depth in depths.items()}
                for batch in given[name]
            )
        scorer = self.models[name].eval().scorer()
        pools = self.pools(name, data, depths, given)
        return (self.scored(name, scorer, pool, depths) for pool in pools)

    def pools(
        self, name: str, data: Dataset, depths: Depths, given: Retrieved | np.ndarray
    ) -> Iterator[Pool]:
        """Other models' best items and a blend's own sources', or else the `given` items.

        A user whom the model cannot score is left out.
        """
        model = self.models[name]
        histories = data.histories_in(model.users, model.items)
        resting = {
            key: data.with_histories(events).histories_in(model.users, model.items)
            for key, events in data.resting.items()
        }
        found = {key: self._found(name, key, data, depth, given) for key, depth in depths.items()}
        rows = np.flatnonzero(model.can_score(histories))
        rows = rows[np.argsort(histories.clicks.lengths[rows], kind="stable")]
        per_user = sum(items.shape[1] for each in found.values() for items in each.values())
        indexed = {} if per_user else self._indexed(name, histories, rows, depths)
        per_user += sum(depths[key] for key in indexed) * (len(indexed) == len(depths))
        size = SCORES_PER_BATCH[model.device.type] // (per_user or len(model.items))
        size = min(max(size, MIN_BATCH_USERS), MAX_BATCH_USERS)
        if isinstance(model, Blend):
            size = min(BLEND_CANDIDATES // (per_user + 1) + 1, MAX_BLEND_USERS)
        known = _factors_of(given, len(histories)) if isinstance(model, Blend) else {}
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            own = histories.take(batch)
            planes = model.planes(own) if isinstance(model, Blend) else None
            factors = {m: each._replace(queries=each.queries[batch]) for m, each in known.items()}
            if isinstance(model, InnerProduct):
                factors[model] = Factors(model.queries(own), self._retrievers[name].keys)
            pool, by_kind = Pool(batch, own, {}, {}, planes, factors), {}
            for key in depths:
                policy, sources = self.policies[key], {s: e[batch] for s, e in found[key].items()}
                excluded = [own] * policy.exclude_seen
                excluded += [resting[key].take(batch)] if key in resting else []
                only = own.clicks if policy.only_seen else None
                eligible = Eligibility(self.filter(name, key).permitted, excluded, only)
                if isinstance(model, Blend) and isinstance(given, dict) and (sources or planes):
                    kind = self._kind(name, key, key in resting)
                    if kind not in by_kind:
                        by_kind[kind] = own_sources(
                            model.config, own, planes or {}, policy, eligible
                        )
                    sources |= by_kind[kind]
                if key in indexed:
                    sources["index"] = indexed[key].best(
                        factors[model].queries, eligible, depths[key]
                    )
                pool.eligible[key], pool.sources[key] = eligible, sources
            yield pool

    def _indexed(
        self, name: str, histories: Histories, rows: np.ndarray, depths: Depths
    ) -> dict[str, Retriever]:
        """The lists whose candidates an index can find."""
        found = {
            key: self._retrievers[name].for_users(
                histories, rows, self.filter(name, key).permitted, depth
            )
            for key, depth in depths.items()
            if not (self.policies[key].per_category or self.policies[key].only_seen)
        }
        return {key: retriever for key, retriever in found.items() if retriever}

    def _kind(self, name: str, key: str, rests: bool) -> Hashable:
        """Equal for the lists to which the same items are eligible."""
        policy, permitted = self.policies[key], self.filter(name, key).permitted
        return key if rests else (policy.exclude_seen, policy.only_seen, permitted.tobytes())

    def _found(
        self, name: str, key: str, data: Dataset, depth: int, given: Retrieved | np.ndarray
    ) -> dict[str, np.ndarray]:
        vocabulary = self.models[name].items.vocabulary
        if isinstance(given, np.ndarray):
            return {"given": data.items.vocabulary.translate(given, vocabulary)}
        found = {}
        for source, count in self._counts(name, key, depth).items():
            best = (self._best(source, key, batch[key], count) for batch in given[source])
            width = count * self.policies[key].sections
            found[source] = Lists.of(best, self.models[source], data, width).items_in(vocabulary)
        return found

    def scored(self, name: str, scorer: Scorer, pool: Pool, depths: Depths) -> Batch:
        """Each user's best eligible candidates. Only those leave the model's device."""
        model, own, batch, every = self.models[name], pool.histories, {}, None
        score = pool.factors[model].scores if model in pool.factors else partial(scorer, own)
        for key, depth in depths.items():
            eligible = pool.eligible[key]
            if pool.sources[key]:
                items = union(pool.sources[key].values())
                indexes = torch.from_numpy(items.clip(min=0)).long().to(model.device)
                mask = torch.from_numpy(eligible.of(items)).to(model.device)
                scores = model.finite(score(indexes).float()).where(mask, -torch.inf)
            else:
                every = model.finite(score(None).float()) if every is None else every
                indexes = torch.arange(len(model.items), device=model.device).expand_as(every)
                scores = eligible.masked(every, np.arange(len(model.items)), -torch.inf)
            candidates = Candidates(pool.rows, own, indexes, scores, pool.planes, pool.factors)
            if pool.sources[key] and self.policies[key].per_category:
                batch[key] = candidates.to(CPU)
            else:
                count = max(depth, model.rerank_depth)
                batch[key] = self._best(name, key, candidates, count).to(CPU)
        return batch

    def _best(self, name: str, key: str, candidates: Candidates, count: int) -> Candidates:
        """The best `count`, of each category if the list is by category; each item once."""
        policy = self.policies[key]
        if not policy.per_category:
            return top_candidates(candidates, count)
        codes = self.filter(name, key).category_codes
        positions = top_by_category(candidates, codes, policy.sections, count)
        distinct = torch.from_numpy(union([positions.cpu().numpy()]))
        return candidates.at(distinct.to(positions.device))


def _factors_of(given: Retrieved | np.ndarray, users: int) -> dict[Model, Factors]:
    """For all users, by the models that have retrieved; 0 for one that they cannot score."""
    found: dict[Model, Factors] = {}
    for batch in (b for each in given.values() for b in each) if isinstance(given, dict) else ():
        some = next(iter(batch.values()))
        for model, (queries, keys) in (some.factors or {}).items():
            if model not in found:
                found[model] = Factors(queries.new_zeros(users, queries.shape[1]), keys)
            found[model].queries[some.rows] = queries
    return found


def union(sources: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's distinct items in rising order, after as little padding as the batch allows."""
    items = np.sort(np.concatenate(list(sources), axis=1), axis=1)
    items[np.diff(items, axis=1, prepend=UNKNOWN) == 0] = UNKNOWN
    return np.sort(items, axis=1)[:, -max((items != UNKNOWN).sum(axis=1).max(), 1) :]
