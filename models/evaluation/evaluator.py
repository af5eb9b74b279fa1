"""Measuring lists, or a click estimate, on a held-out window."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch

from models.base import ClickEstimator, Model
from models.data.dataset import Dataset
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.errors import ModelError
from models.evaluation.metrics import coverage, label_metrics, list_metrics, means
from models.evaluation.splits import Window
from models.evaluation.unexpectedness import UnexpectednessSpace
from models.parallel import Spread, in_threads
from models.ranking.recommender import Recommender

SAMPLED_NEGATIVES = 100
USERS_A_PART = 2048
MEDIAN_USERS, MEDIAN_CLICKS = 5000, 500


class Estimates(NamedTuple):
    """A click estimate for each held-out event."""

    scores: np.ndarray
    labels: np.ndarray
    users: np.ndarray


class Evaluator:
    """Measures models on one window, for the same users."""

    def __init__(
        self, window: Window, max_users: int | None = None, spread: Spread = in_threads
    ) -> None:
        self.window, self.max_users, self.spread = window, max_users, spread
        rows = self._at_most(window.rows)
        self.past = window.before.take(rows)
        self.truth = window.truth.take(rows)

    def _at_most(self, rows: np.ndarray) -> np.ndarray:
        if self.max_users is None or len(rows) <= self.max_users:
            return rows
        return np.sort(np.random.default_rng(0).choice(rows, self.max_users, replace=False))

    @cached_property
    def _space(self) -> UnexpectednessSpace:
        return UnexpectednessSpace(self.window.before.histories, len(self.window.data.items))

    def list_metrics(
        self, recommender: Recommender, names: Collection[str], surprise: bool = True
    ) -> dict[str, dict[str, float]]:
        """By model: accuracy over the whole catalogue, coverage and, if asked, unexpectedness."""
        if not len(self.truth):
            return {name: {} for name in names}
        found = {}
        for name, items in self.ranked(recommender, names).items():
            covered = coverage(items, len(recommender.models[name].items))
            found[name] = means(self.per_user(items, surprise))
            found[name][f"coverage_at_{recommender.policy.k}"] = covered
        return found

    def ranked(
        self, recommender: Recommender, names: Collection[str], among: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """By model, the lists [users, K] as indexes of the window's items."""
        count = len(self.past.histories)
        if among is None:  # once, for all parts
            recommender.catalogue.prepare_for(self.past)
        parts = [
            (self.past.histories.take(rows), None if among is None else among[rows])
            for rows in np.array_split(np.arange(count), max(count // USERS_A_PART, 1))
        ]
        nobody = self.past.take(np.arange(0))
        found = self.spread(partial(_ranked, recommender, list(names), nobody), parts)
        return {name: np.concatenate([each[name] for each in found]) for name in names}

    def hits(self, items: np.ndarray) -> np.ndarray:
        return self.truth.has(np.arange(len(items))[:, None], items) & (items != UNKNOWN)

    def per_user(self, items: np.ndarray, surprise: bool) -> dict[str, np.ndarray]:
        if surprise:
            return self.per_user_of({"": items})[""]
        return list_metrics(self.hits(items), self.truth.lengths)

    def per_user_of(self, lists: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
        """All metrics of several lists of one length. Each user's interests are found once."""
        joined = self._space.distances(self.past.histories, np.hstack(list(lists.values())))
        found = {}
        for (name, items), own in zip(lists.items(), np.hsplit(joined, len(lists)), strict=True):
            is_far_hit, k = self.hits(items) & (own > self._far_from), items.shape[1]
            found[name] = self.per_user(items, surprise=False) | {
                f"unexpectedness_at_{k}": np.ma.masked_invalid(own).mean(axis=1).filled(np.nan),
                f"far_hits_at_{k}": is_far_hit.sum(axis=1, dtype=float),
            }
        return found

    @cached_property
    def _far_from(self) -> float:
        """The median distance of the window's clicks from their users' interests."""
        rows = np.random.default_rng(0).permutation(len(self.truth))[:MEDIAN_USERS]
        items, mask = self.truth.take(rows).padded(min(self.truth.lengths.max(), MEDIAN_CLICKS))
        found = self._space.distances(
            self.past.histories.take(rows), np.where(mask, items, UNKNOWN)
        )
        return np.inf if np.isnan(found).all() else float(np.nanmedian(found))

    def sampled_metrics(self, recommender: Recommender, name: str, seed: int) -> dict[str, float]:
        """The papers' protocol: one target against 100 uniform items that are new to the user."""
        if not len(self.truth):
            return {}
        if (self.truth.lengths != 1).any():
            raise ModelError("The sampled protocol needs one target a user: use leave_one_out.")
        items = np.concatenate([self.truth.items[:, None], self._negatives(seed)], axis=1)
        ranked, k = self.ranked(recommender, [name], among=items)[name], recommender.policy.k
        metrics = means(self.per_user(ranked, surprise=False))
        return {f"sampled_{key}": metrics[key] for key in (f"ndcg_at_{k}", f"recall_at_{k}")}

    def label_metrics(self, model: Model) -> dict[str, float]:
        """AUC and its kin over the held-out events; nothing for a model with no click estimate."""
        estimates = self.estimates(model)
        return label_metrics(*estimates) if estimates else {}

    @torch.inference_mode()
    def estimates(self, model: Model) -> Estimates | None:
        window = self.window
        rows = self._at_most(np.flatnonzero((window.stop > window.first) & (window.first > 0)))
        through = window.histories.between(0, window.stop).take(rows)
        held_out = through.between(window.first[rows], through.lengths)
        labelled = held_out.where(~held_out.is_return)
        one_label = labelled.clicked.all() or not labelled.clicked.any()
        if not isinstance(model, ClickEstimator) or one_label:
            return None
        # Items that the model does not know stay in, as UNKNOWN: every model gets the same rows.
        moved = replace(
            through,
            users=window.data.users.map_to(model.users.vocabulary)[through.users],
            items=window.data.items.map_to(model.items.vocabulary)[through.items],
        )
        model.eval()
        logits = model.click_logits(moved, window.first[rows], frozen=window.start_time is not None)
        return Estimates(logits[~held_out.is_return], labelled.clicked, labelled.rows)

    def _negatives(self, seed: int) -> np.ndarray:
        """[users, 100] distinct items; fewer, padded with UNKNOWN, where too few are unseen."""
        rng, count = np.random.default_rng(seed), len(self.past.items)
        rows = np.arange(len(self.truth))[:, None]
        chosen = np.full((len(rows), SAMPLED_NEGATIVES), UNKNOWN, np.int32)
        for _ in range(200):
            missing = chosen == UNKNOWN
            if not missing.any():
                break
            chosen[missing] = rng.integers(0, count, missing.sum())
            chosen.sort(axis=1)
            repeated = np.diff(chosen, axis=1, prepend=UNKNOWN) == 0
            seen = self.past.histories.has(rows, chosen) | self.truth.has(rows, chosen)
            chosen[repeated | seen] = UNKNOWN
        return chosen


def _ranked(
    recommender: Recommender,
    names: list[str],
    data: Dataset,
    part: tuple[Histories, np.ndarray | None],
) -> dict[str, np.ndarray]:
    found = recommender.lists(data.with_histories(part[0]), names, part[1])
    return {name: lists.items_in(data.items.vocabulary) for name, lists in found.items()}
