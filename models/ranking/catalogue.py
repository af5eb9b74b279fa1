"""A release's models under a night's policies: what is prepared once, for all batches of users."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from pathlib import Path

import numpy as np
import torch

from models.base import Model, Reader
from models.data.dataset import Dataset
from models.popular.config import FALLBACK
from models.ranking.rules import MAIN, ItemFilter, Policy
from models.ranking.search import MIN_USERS, RECALL_USERS, Search

FOLLOWED = 50  # of its leader's best, which a follower orders unless it has scored them all


def leaders_of(models: Mapping[str, Model], served: Collection[str]) -> dict[str, str]:
    """For each base model whose own search no served list needs, the served model that it follows.

    A follower's list is of its leader's candidates.
    """
    needed = {*served, *(source for m in served for source in models[m].retrieval(models, False))}
    bases = ((base, name) for name in served for base in models[name].config.base_models(models))
    return {base: name for base, name in bases if base not in needed}


class Catalogue:
    def __init__(
        self,
        models: Mapping[str, Model],
        policies: Mapping[str, Policy],
        served: Collection[str] = (),
    ) -> None:
        self.models, self.policies, self.leaders = models, policies, leaders_of(models, served)
        self.searches = {name: Search(model) for name, model in models.items()}
        self._readers: dict[str, Reader] = {}
        self._filters: dict[tuple[str, str], ItemFilter] = {}

    def under(self, policies: Mapping[str, Policy]) -> "Catalogue":
        """The same models under other policies. What was prepared of the models is shared."""
        other = copy(self)
        other.policies, other._filters = policies, {}
        return other

    def reader(self, name: str) -> Reader:
        if name not in self._readers:
            self._readers[name] = self.models[name].eval().reader()
        return self._readers[name]

    def filter(self, name: str, key: str) -> ItemFilter:
        """A list's policy in a model's vocabulary."""
        if (name, key) not in self._filters:
            ids = self.models[name].items.vocabulary.ids
            self._filters[name, key] = ItemFilter(self.policies[key], ids)
        return self._filters[name, key]

    def retrieval(self, name: str, key: str, depth: int) -> dict[str, int]:
        """How many candidates a list takes from each other model."""
        policy = self.policies[key]
        counts = self.models[name].retrieval(self.models, bool(policy.discovery))
        if name in self.leaders:  # the popular items fill in for those that it does not know
            counts = {self.leaders[name]: FOLLOWED} | dict.fromkeys({FALLBACK} & {*self.models}, 0)
        least = depth if policy.items.max_per_category else policy.k
        return {source: max(count, least) for source, count in counts.items()}

    def search_depth(self, name: str, key: str, depth: int) -> int:
        """How many of a model's best items its own list or any other model's asks for."""
        others = () if self.policies[key].per_category else self.models  # they ask its feeder
        asked = (self.retrieval(other, key, depth).get(name, 0) for other in others)
        return max(depth, self.models[name].rerank_depth, *asked)

    def scores_every_item(self, name: str) -> bool:
        """Whether a model may have to score the whole catalogue for each user."""
        if name == FALLBACK or self.models[name].counts or self.retrieval(name, MAIN, 1):
            return False
        indexes = self.searches[name].indexes
        return any(
            policy.per_category
            or not (policy.only_seen or self.filter(name, key).digest in indexes)
            for key, policy in self.policies.items()
        )

    def prepare_for(self, data: Dataset) -> None:
        """Index the large catalogues, if these users are so many that it pays."""
        if len(data.histories) >= MIN_USERS:
            self.build_indexes(data)

    @torch.inference_mode()
    def build_indexes(self, data: Dataset) -> None:
        """Index the large catalogues, tuned on some of these users."""
        for name, key in self._to_index():
            model = self.models[name]
            histories = data.histories_in(model.users, model.items)
            if len(rows := np.flatnonzero(model.can_score(histories))):
                sample = self.reader(name)(histories.take(rows[:: -(-len(rows) // RECALL_USERS)]))
                depth = self.search_depth(name, key, self.policies[key].depth)
                self.searches[name].build_index(self.filter(name, key), sample, depth)

    def save_indexes(self, folder: Path) -> None:
        for name, search in self.searches.items():
            search.save_indexes(folder / name)

    def load_indexes(self, folder: Path) -> None:
        for name, key in self._to_index():
            self.searches[name].load_index(self.filter(name, key), folder / name)

    def _to_index(self) -> Iterator[tuple[str, str]]:
        for name, search in self.searches.items():
            for key, policy in self.policies.items():
                if name not in self.leaders and search.wants_index(self.filter(name, key), policy):
                    yield name, key
