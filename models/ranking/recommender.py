"""How a user's list is decided, for evaluation and publishing alike."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace

import numpy as np
import torch

from models.base import Candidates, Model
from models.data.dataset import Dataset
from models.data.histories import contains, pair_keys
from models.data.products import Products
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.popular.config import FALLBACK
from models.ranking.batch import Batch, batches_of
from models.ranking.catalogue import Catalogue
from models.ranking.config import supports_discovery
from models.ranking.contributions import Contribution
from models.ranking.objective import objective_of, surprise_of
from models.ranking.pins import with_pins
from models.ranking.rules import DEPTH, MAIN, Policy, with_feeders
from models.ranking.top_k import Lists, chosen, in_order
from models.ranking.variants import for_products, with_variants

Wanted = Mapping[str, Collection[str]]  # by model, the names of its lists


class Recommender:
    """Makes the lists of a release's models, one stage of each."""

    def __init__(
        self,
        models: Mapping[str, Model],
        policy: Policy,
        named: Mapping[str, Policy] | None = None,
        products: Products | None = None,
        control: str | None = None,
        served: Collection[str] = (),
    ) -> None:
        """With `products`, policies and lists are of variants. Without, of the models' ids.

        The named lists of an experiment's `control` model get no discovery, which is personal.
        Where only some models are `served`, the others reuse their candidates if they can.
        """
        self.models, self.products, self.control = models, products, control
        self.given = {MAIN: policy, **(named or {})}
        self.catalogue = Catalogue(models, self._as_ranked(self.given), served)

    @property
    def policies(self) -> Mapping[str, Policy]:
        return self.catalogue.policies

    @property
    def policy(self) -> Policy:
        return self.policies[MAIN]

    def _as_ranked(self, given: Mapping[str, Policy]) -> dict[str, Policy]:
        """The policies on the ids that the models know, and with what those models can do."""
        if (products := self.products) is not None:
            given = {key: for_products(each, products) for key, each in given.items()}
        if not supports_discovery({name: model.config for name, model in self.models.items()}):
            given = {key: replace(each, discovery=0) for key, each in given.items()}
        return with_feeders(given, given[MAIN].k)

    def in_market(self, market: str | None) -> "Recommender":
        return self.under({key: each.in_market(market) for key, each in self.given.items()})

    def under(self, policies: dict[str, Policy]) -> "Recommender":
        other = copy(self)
        other.given = policies
        other.catalogue = self.catalogue.under(self._as_ranked(other.given))
        return other

    def lists(
        self, data: Dataset, names: Collection[str], among: np.ndarray | None = None
    ) -> dict[str, Lists]:
        """Each model's main lists. `among` [users, any], of the data's items, fixes candidates."""
        found = self.all_lists(self.pooled(data), dict.fromkeys(names, (MAIN,)), among)
        return {name: self.as_variants(MAIN, each[MAIN], data) for name, each in found.items()}

    def pooled(self, data: Dataset) -> Dataset:
        return self.products.pooled(data) if self.products else data

    def as_variants(self, key: str, lists: Lists, data: Dataset) -> Lists:
        """`data` is not pooled."""
        if not self.products:
            return lists
        categories = self.policies[key].items.category_names
        return with_variants(lists, data, self.given[key], self.products, categories)

    @torch.inference_mode()
    def all_lists(
        self, data: Dataset, wanted: Wanted, among: np.ndarray | None = None
    ) -> dict[str, dict[str, Lists]]:
        """By model, each of the lists that are wanted of it. Data and lists are of products."""
        if among is None:
            self.catalogue.prepare_for(data)
        found: dict[str, dict[str, Lists]] = {name: {} for name in wanted}
        for (name, key), lists in self._lists(data, wanted, among).items():
            lists = self._on_one_scale(name, key, self._fall_back(key, lists, data, among))
            found[name][key] = with_pins(lists, data, self.policies[key])
        return found

    @torch.inference_mode()
    def chances_of(
        self, name: str, data: Dataset, items: np.ndarray, vocabulary: Vocabulary, key: str = MAIN
    ) -> np.ndarray:
        """A model's scores of `items` [users, any]; NaN where one is not eligible or not known."""
        model, found = self.models[name], np.full(items.shape, np.nan)
        items = vocabulary.translate(items, model.items.vocabulary)
        depths = {each: policy.depth for each, policy in self.policies.items()}
        for rows in batches_of(self.catalogue, data):
            batch = Batch(self.catalogue, data.take(rows), depths)
            if not len(own := rows[batch.read(name)[0]]):
                continue
            # A chance depends on the user's other candidates.
            others = batch.sources(name, key) if model.gives_chances else {}
            ranked = batch.scored(name, key, others | {"asked": items[own]})
            places = np.arange(len(own))[:, None]
            keys = pair_keys(places, ranked.items.numpy())[ranked.mask.numpy()]
            order, asked = np.argsort(keys), pair_keys(places, items[own])
            added = batch.basket_chances(name, ranked)
            own_chances = model.chances(ranked) + (0 if added is None else added)
            chances = np.append(own_chances[ranked.mask].numpy()[order], np.nan)
            positions = np.searchsorted(keys[order], asked)
            found[own] = chances[np.where(contains(keys[order], asked), positions, -1)]
        return found

    def _list(self, batch: Batch, name: str, key: str, ranked: Candidates) -> Candidates:
        """From ranked candidates to lists: the objective, the rules, and the top K."""
        model, policy = self.models[name], self.policies[key]
        rules = self.catalogue.filter(name, key)
        may_explore = model.gives_chances if key == MAIN else name != self.control
        explores = policy.discovery and may_explore
        surprise = batch.ask("purs", name, ranked, surprise_of) if explores else None
        objective = objective_of(
            model, ranked, policy, rules, surprise, batch.basket_chances(name, ranked)
        )
        best = objective.shown.at(
            chosen(objective.chosen_by, policy, rules, batch.categories(name, key))
        )
        return in_order(best, policy.sections) if explores else best

    def _lists(
        self, data: Dataset, wanted: Wanted, among: np.ndarray | None, deeper: int = 1
    ) -> dict[tuple[str, str], Lists]:
        """By model and list, batch by batch. A user whom the model cannot score has none."""
        depths = {key: policy.depth * deeper for key, policy in self.policies.items()}
        found, has_more = {}, {}
        for name, key in ((name, key) for name, keys in wanted.items() for key in keys):
            size = len(data.histories), self.policies[key].k, self.policies[key].sections
            found[name, key] = Lists.empty(self.models[name].items.vocabulary, *size)
            has_more[name, key] = np.zeros(size[0], bool)
        for rows in batches_of(self.catalogue, data):
            batch = Batch(
                self.catalogue, data.take(rows), depths, None if among is None else among[rows]
            )
            for (name, key), lists in found.items():
                if len(own := rows[batch.read(name)[0]]):
                    ranked = batch.ranked(name, key)
                    lists.put(
                        own, self._list(batch, name, key, ranked), batch.categories(name, key)
                    )
                    has_more[name, key][own] = (ranked.mask.sum(dim=1) >= depths[key]).numpy()
        for (name, key), lists in found.items() if among is None else ():
            if len(short := self._left_short(name, key, lists, has_more[name, key])):
                again = self._lists(data.take(short), {name: [key]}, None, deeper * DEPTH)
                found[name, key] = lists.with_rows(short, again[name, key])
        return found

    def _left_short(self, name: str, key: str, lists: Lists, has_more: np.ndarray) -> np.ndarray:
        """The rows that the category cap has left short, and that more candidates may fill."""
        policy = self.policies[key]
        longest = min(policy.k, self.catalogue.filter(name, key).longest)
        is_short = (lists.items != UNKNOWN).sum(axis=1) < longest
        return np.flatnonzero(is_short & has_more & bool(policy.items.max_per_category))

    def _on_one_scale(self, name: str, key: str, lists: Lists) -> Lists:
        """Where scores are chances, make them all so: at most 1, however much they are boosted.

        A fallback row counts the users who lately clicked its item. Their share is its chance.
        A list that optimises value shows the chance times the money.
        """
        if not self.models[name].gives_chances:
            return lists
        if lists.from_fallback.any():
            lists.scores[lists.from_fallback] /= len(self.models[FALLBACK].users) + 1
        return (
            lists if self.policies[key].values else replace(lists, scores=lists.scores.clip(max=1))
        )

    def _fall_back(self, key: str, lists: Lists, data: Dataset, among: np.ndarray | None) -> Lists:
        """Give the popular items to the users whose list is empty. Nothing need be due."""
        rows = np.flatnonzero((lists.items == UNKNOWN).all(axis=1))
        if FALLBACK not in self.models or not len(rows) or self.policies[key].due:
            return lists
        popular = self._lists(
            data.take(rows), {FALLBACK: [key]}, None if among is None else among[rows]
        )
        lists = lists.with_rows(rows, popular[FALLBACK, key])
        lists.from_fallback[rows], lists.contributions[rows] = True, Contribution.POPULARITY
        return lists
