"""A batch of users' candidates and scores. Work that lists or models share is done once.

B: the users whom a model can score, P: candidates.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from models.base import Candidates, Query, Reranker
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.device import CPU
from models.eligibility import Eligibility
from models.interests import shares_of
from models.popular.config import FALLBACK
from models.ranking.catalogue import Catalogue
from models.ranking.rules import MAIN, PLAIN, UNSEEN
from models.ranking.top_k import likeliest_categories, top_by_category, top_candidates, union

SCORES_AT_ONCE = {"cpu": 1 << 25, "cuda": 1 << 28}
FEWEST_USERS, MOST_USERS = 32, 256
RIVALS = 80  # of the main list's best, with which a named list's candidates are compared
BASKET_WEIGHT = 0.25  # of the companions' scores

Question = Callable[[Query, Tensor], Tensor]  # of items [B, P]


def batches_of(catalogue: Catalogue, data: Dataset) -> Iterator[np.ndarray]:
    """The rows of each batch. Its histories are of like length, so that little is padding."""
    dense = (each for name, each in catalogue.models.items() if catalogue.scores_every_item(name))
    sizes = (SCORES_AT_ONCE[each.device.type] // (len(each.items) + 1) for each in dense)
    size = max(min([MOST_USERS, *sizes]), FEWEST_USERS)
    rows = np.argsort(data.histories.lengths, kind="stable")
    return (rows[start : start + size] for start in range(0, len(rows), size))


class Batch:
    def __init__(
        self,
        catalogue: Catalogue,
        data: Dataset,
        depths: Mapping[str, int],
        among: np.ndarray | None = None,
    ) -> None:
        """Each list is cut from its `depths` candidates. `among` [users, any] fixes them."""
        self.catalogue, self.models = catalogue, catalogue.models
        self.data, self.depths, self.among = data, depths, among
        self._queries: dict[str, tuple[np.ndarray, Query | None]] = {}
        self._eligible: dict[tuple[str, str], Eligibility] = {}
        self._categories: dict[tuple[str, str], np.ndarray] = {}
        self._ranked: dict[Hashable, Candidates] = {}
        self._weighed: dict[tuple[str, Hashable], Candidates] = {}  # by base model, its scores

    def read(self, name: str) -> tuple[np.ndarray, Query | None]:
        """The rows that a model can score, and its query if there are any."""
        if name not in self._queries:
            model = self.models[name]
            histories = self.data.histories_in(model.users, model.items)
            rows = np.flatnonzero(model.can_score(histories))
            query = self.catalogue.reader(name)(histories.take(rows)) if len(rows) else None
            self._queries[name] = rows, query
        return self._queries[name]

    def query(self, name: str) -> Query:
        query = self.read(name)[1]
        assert query
        return query

    def eligible(self, name: str, key: str) -> Eligibility:
        if (name, key) not in self._eligible:
            self._eligible[name, key] = self._eligibility(name, key)
        return self._eligible[name, key]

    def _eligibility(self, name: str, key: str) -> Eligibility:
        model, policy = self.models[name], self.catalogue.policies[key]
        own = self.query(name).histories
        excluded = [own] * policy.exclude_seen
        if (own_key := key.partition("/")[0]) in self.data.resting:
            resting = self.data.with_histories(self.data.resting[own_key])
            excluded.append(resting.histories_in(model.users, model.items).take(self.read(name)[0]))
        permitted = self.catalogue.filter(name, key).permitted
        only = own.clicks if policy.only_seen else None
        return Eligibility(permitted, excluded, only, policy.exclude_seen)

    def ranked(self, name: str, key: str) -> Candidates:
        """A list's scored candidates, from the model's sources or else from its catalogue."""
        if (leader := self.catalogue.leaders.get(name)) and self.read(leader)[1]:
            self.ranked(leader, key)
            if scored := self._weighed.get((name, self._kind(leader, key))):
                return scored
        if (kind := self._kind(name, key)) not in self._ranked:
            sources = self.sources(name, key)
            if self.among is None and key + UNSEEN in self.depths:
                sources = self._with_unseen(name, key, sources)
            self._ranked[kind] = (
                self.scored(name, key, sources) if sources else self._searched(name, key)
            )
        ranked = self._ranked[kind]
        if ranked.normalisers is None or key.partition("/")[0] == MAIN:
            return ranked
        # A user clicks no more on a list's items because that list leaves the likelier ones out.
        return ranked.competing_with(self.ranked(name, MAIN))

    def _with_unseen(
        self, name: str, key: str, sources: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        if sources:
            return sources | {n + UNSEEN: e for n, e in self.sources(name, key + UNSEEN).items()}
        found = self._searched(name, key), self.ranked(name, key + UNSEEN)
        return {str(n): e.items.where(e.mask, UNKNOWN).numpy() for n, e in enumerate(found)}

    def categories(self, name: str, key: str) -> np.ndarray:
        """[B, sections]: the codes of the categories that each user gets a list of."""
        if (name, key) not in self._categories:
            policy = self.catalogue.policies[key]
            found = np.tile(1 + np.arange(policy.sections), (len(self.read(name)[0]), 1))
            if policy.per_category and policy.sections < (
                count := len(policy.items.category_names)
            ):
                ranked, rules = self.ranked(name, key + PLAIN), self.catalogue.filter(name, key)
                chances = self.models[name].log_chances(ranked)
                found = likeliest_categories(ranked, chances, rules, count, policy.sections)
            self._categories[name, key] = found
        return self._categories[name, key]

    def sources(self, name: str, key: str) -> dict[str, np.ndarray]:
        """By source, [B, any] items, padded with UNKNOWN: other models' best, and its own."""
        if self.among is not None:
            given, vocabulary = self.among[self.read(name)[0]], self.models[name].items.vocabulary
            return {"given": self.data.items.vocabulary.translate(given, vocabulary)}
        policy = self.catalogue.policies[key]
        if policy.per_category:
            found = self.sources(name, key + PLAIN)
            return found and found | self._popular_in_categories(name, key)
        counts = self.catalogue.retrieval(name, key, self.depths[key])
        found = {other: self._best_for(name, other, key, count) for other, count in counts.items()}
        found |= self.query(name).sources(self.eligible(name, key), policy.k)
        if own := self._companions(name):
            items, mask = own.padded(own.lengths.max())
            found["companions"] = np.where(mask, items, UNKNOWN)
        return found

    def _companions(self, name: str) -> Histories | None:
        model = self.models[name]
        if self.data.companions is None or not model.gives_chances:
            return None
        own = self.data.with_histories(self.data.companions)
        return own.histories_in(model.users, model.items).take(self.read(name)[0])

    def basket_chances(self, name: str, ranked: Candidates) -> Tensor | None:
        """[B, P]: what a basket adds to each chance. A model foresees days, and not this visit."""
        if (own := self._companions(name)) is None:
            return None
        sums = sparse.csr_array(
            (own.values, (own.rows, own.items)), (len(own), len(self.models[name].items))
        )
        items = ranked.items.numpy().copy()  # SciPy refuses an index in a tensor's memory
        found = sums[np.arange(len(own))[:, None], items].toarray()
        return BASKET_WEIGHT * torch.from_numpy(found)

    def _popular_in_categories(self, name: str, key: str) -> dict[str, np.ndarray]:
        if FALLBACK not in self.models or self.catalogue.policies[key].only_seen:
            return {}
        rows, scores = self.read(name)[0], self.query(FALLBACK).shared_scores
        assert scores is not None
        eligible, rules = (
            self.eligible(FALLBACK, key).take(rows),
            self.catalogue.filter(FALLBACK, key),
        )
        items = self.catalogue.searches[FALLBACK].best_for_all(
            scores.numpy(), eligible, rules, self.categories(name, key), len(rows), self.depths[key]
        )
        return {"categories": self._translated(items, FALLBACK, name)}

    def candidates(self, name: str, key: str, sources: Mapping[str, np.ndarray]) -> Candidates:
        """The sources' distinct items, with a score of 0 where they are eligible."""
        items = union(sources.values())
        scores = torch.where(torch.from_numpy(self.eligible(name, key).of(items)), 0.0, -torch.inf)
        indexes = torch.from_numpy(items.clip(min=0)).long()
        return Candidates(self.read(name)[0], self.query(name).histories, indexes, scores)

    def scored(self, name: str, key: str, sources: Mapping[str, np.ndarray]) -> Candidates:
        candidates = self.candidates(name, key, sources)
        if self.models[name].gives_chances and key.partition("/")[0] != MAIN:
            candidates = candidates._replace(rivals=top_candidates(self.ranked(name, MAIN), RIVALS))
        base_scores = {}
        for other in (each for each in self.models[name].base_weights if each in self.models):
            answers = self._answers(other, name, candidates, Query.scores)
            base_scores[other] = self._centred(answers, candidates)
            if answers:
                self._weighed[other, self._kind(name, key)] = answers
        ranked = self.query(name).ranked(candidates, self.eligible(name, key), base_scores)
        return self._reranked(name, key, ranked)

    def ask(self, other: str, name: str, candidates: Candidates, what: Question) -> Tensor:
        """[B, P]: another model's answers on the candidates of `name`, centred for each user."""
        return self._centred(self._answers(other, name, candidates, what), candidates)

    def _answers(
        self, other: str, name: str, candidates: Candidates, what: Question
    ) -> Candidates | None:
        """The candidates of `name` as the other model's own, with its answers for scores."""
        rows, query = self.read(other)
        if not query:
            return None
        items = np.full((len(self.data.histories), candidates.items.shape[1]), UNKNOWN)
        eligible = candidates.items.where(candidates.mask, UNKNOWN).numpy()
        items[candidates.rows] = self._translated(eligible, name, other)
        known, asked = (
            torch.from_numpy(items[rows] != UNKNOWN),
            torch.from_numpy(items[rows].clip(0)),
        )
        answers = what(query, asked.to(query.model.device)).cpu()
        return Candidates(rows, query.histories, asked, answers.where(known, -torch.inf))

    def _centred(self, answers: Candidates | None, candidates: Candidates) -> Tensor:
        """An item or a user that has no answer gets 0, the mean of the user's candidates."""
        centred = torch.zeros(len(self.data.histories), candidates.items.shape[1])
        if answers:
            given = answers.scores.where(known := answers.mask, 0)
            mean = (given * shares_of(known)).sum(dim=1, keepdim=True)
            centred[answers.rows] = (given - mean) * known
        return centred[candidates.rows]

    def _searched(self, name: str, key: str) -> Candidates:
        """The model's best eligible items. Only those leave its device."""
        catalogue, query, eligible = self.catalogue, self.query(name), self.eligible(name, key)
        count = catalogue.search_depth(name, key, self.depths[key])
        rules, policy = catalogue.filter(name, key), catalogue.policies[key]
        categories = self.categories(name, key) if policy.per_category else None
        shortlist = catalogue.searches[name].shortlist(query, eligible, rules, categories, count)
        if shortlist is None:
            scores = eligible.masked(query.scores(None))
            every_item = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
            found = Candidates(self.read(name)[0], query.histories, every_item, scores)
        else:
            found = query.ranked(self.candidates(name, key, {"": shortlist}), eligible, {})
        return self._reranked(name, key, self._best(name, key, found, count).to(CPU))

    def _reranked(self, name: str, key: str, ranked: Candidates) -> Candidates:
        """For a baseline that is itself a re-ranking of its scorer's best."""
        if not isinstance(model := self.models[name], Reranker):
            return ranked
        best = self._best(name, key, ranked, max(self.depths[key], model.rerank_depth))
        scores = model.rerank(best.to(model.device), self.catalogue.policies[key].k)
        return model.rescored(best, scores.cpu())

    def _best_for(self, name: str, other: str, key: str, count: int) -> np.ndarray:
        """[B, any]: the other model's best items, for the users and in the vocabulary of `name`."""
        items = np.full((len(self.data.histories), 1), UNKNOWN, np.int32)
        if self.read(other)[1]:
            best = self._best(other, key, self.ranked(other, key), count)
            items = items.repeat(best.items.shape[1], axis=1)
            items[best.rows] = best.items.where(best.mask, UNKNOWN).numpy()
        return self._translated(items[self.read(name)[0]], other, name)

    def _translated(self, items: np.ndarray, source: str, target: str) -> np.ndarray:
        vocabulary = self.models[target].items.vocabulary
        return self.models[source].items.vocabulary.translate(items, vocabulary)

    def _best(self, name: str, key: str, candidates: Candidates, count: int) -> Candidates:
        """The best `count`, of each category if the list is by category; each item once."""
        policy = self.catalogue.policies[key]
        if not policy.per_category:
            return top_candidates(candidates, count)
        codes = self.catalogue.filter(name, key).category_codes
        positions = top_by_category(candidates, codes, self.categories(name, key), count)
        distinct = torch.from_numpy(union([positions.cpu().numpy()]))
        return candidates.at(distinct.to(positions.device))

    def _kind(self, name: str, key: str) -> Hashable:
        """Equal for the lists that have the same candidates."""
        policy, depth = self.catalogue.policies[key], self.depths[key]
        if key.partition("/")[0] in self.data.resting or policy.per_category:
            return name, key
        counts = self.catalogue.retrieval(name, key, depth)
        depths = (*counts.items(),) if counts else self.catalogue.search_depth(name, key, depth)
        rules = policy.exclude_seen, policy.only_seen, self.catalogue.filter(name, key).digest
        return name, rules, depths, policy.k, policy.max_seen is None
