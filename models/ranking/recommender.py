"""How a user's list is decided, for evaluation and publishing alike."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import torch

from models.base import Candidates, Model, Reranker
from models.data.dataset import Dataset
from models.data.vocabulary import UNKNOWN
from models.features.members import members_of
from models.popular.config import FALLBACK
from models.ranking.candidates import CandidateSelector, Retrieved
from models.ranking.config import supports_serendipity
from models.ranking.ranker import Blend
from models.ranking.rules import Policy, within_cap
from models.ranking.serendipity import rerank_for_surprise
from models.ranking.top_k import Lists, top_candidates

# Under a category cap, a list is cut from this many times K candidates.
CAP_DEPTH = 8


class Recommender:
    """Makes the lists of a release's models, one stage of each, under one policy.

    Take candidates, rank, re-rank, cap each category, cut to K, and fall back where none is left.
    `candidates.py` leaves out the seen items, and those that the item rules exclude.
    """

    def __init__(self, models: Mapping[str, Model], policy: Policy) -> None:
        if not supports_serendipity({name: model.config for name, model in models.items()}):
            policy = replace(policy, serendipity=0)
        self.models, self.policy = models, policy
        self.selector = CandidateSelector(models, policy)
        self.members = {name: members_of(model, models) for name, model in models.items()}
        self.depth = policy.k * (CAP_DEPTH if policy.items.max_per_category else 1)

    @torch.inference_mode()
    def lists(
        self, data: Dataset, names: Collection[str], among: np.ndarray | None = None
    ) -> dict[str, Lists]:
        """Each named model's lists. `among` [users, any], of the data's items, fixes candidates."""
        given = self.selector.retrieve(data, names, self.depth) if among is None else among
        return {
            name: self._fall_back(self._lists(name, data, self.depth, given), data, among)
            for name in names
        }

    def _lists(self, name: str, data: Dataset, depth: int, given: Retrieved | np.ndarray) -> Lists:
        """One model's lists, from other models' best items or from fixed candidates."""
        k, has_more = self.policy.k, np.zeros(len(data.histories), bool)
        best = []
        for candidates in self.selector.select(name, data, depth, given):
            has_more[candidates.rows] = (candidates.mask.sum(dim=1) >= depth).cpu().numpy()
            best.append(self._top(name, candidates))
        lists = Lists.of(best, self.models[name], data, k)
        # Look deeper for the users whose list the category cap left short.
        longest = min(k, self.selector.filters[name].longest)
        is_short = (lists.items != UNKNOWN).sum(axis=1) < longest
        if len(short := np.flatnonzero(has_more & is_short)) and isinstance(given, dict):
            rest, depth = data.take(short), depth * CAP_DEPTH
            deeper = self._lists(name, rest, depth, self.selector.retrieve(rest, [name], depth))
            lists.items[short], lists.scores[short] = deeper.items, deeper.scores
        return lists

    def _top(self, name: str, candidates: Candidates) -> Candidates:
        """Rank, re-rank, cap each category, and cut to K."""
        model, members, policy = self.models[name], self.members[name], self.policy
        if isinstance(model, Blend):
            candidates = model.rescored(candidates, model.rank(candidates, members))
            if policy.serendipity:
                scores = rerank_for_surprise(candidates, model, members["purs"], policy)
                candidates = model.rescored(candidates, scores)
        if isinstance(model, Reranker):  # a baseline that is itself a re-ranking of another model
            candidates = model.rescored(candidates, model.rerank(candidates, policy.k))
        if cap := policy.items.max_per_category:
            candidates = top_candidates(candidates, candidates.items.shape[1])
            codes = self.selector.filters[name].category_codes[candidates.items.cpu().numpy()]
            kept = within_cap(codes, candidates.mask.cpu().numpy(), cap, policy.k)
            candidates.scores[torch.from_numpy(~kept)] = -torch.inf
        best = top_candidates(candidates, policy.k)
        return model.rescored(best, model.chances(best)) if isinstance(model, Blend) else best

    def _fall_back(self, lists: Lists, data: Dataset, among: np.ndarray | None) -> Lists:
        """Give the popular items to the users whose list is empty."""
        rows = np.flatnonzero(lists.items[:, 0] == UNKNOWN)
        if FALLBACK not in self.models or not len(rows):
            return lists
        rest = self._lists(
            FALLBACK, data.take(rows), self.depth, {} if among is None else among[rows]
        )
        vocabulary = lists.vocabulary.extended(rest.vocabulary.ids)
        lists.items[rows], lists.scores[rows] = rest.items_in(vocabulary), rest.scores
        lists.from_fallback[rows] = True
        return replace(lists, vocabulary=vocabulary)
