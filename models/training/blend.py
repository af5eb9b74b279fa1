"""Fitting the blend to what users went on to click. B: users, P: candidates.

The ranker learns from earlier windows, each counted as it stood at its start. The base models have
trained on those, so they are weighed against the ranker on the validation and test windows alone.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.base import Model
from models.counts.counts import CountsOf
from models.data.dataset import Dataset
from models.evaluation.splits import Window
from models.memory import return_freed_pages
from models.parallel import in_threads, with_progress
from models.ranking.blend import Blend
from models.ranking.config import BlendConfig
from models.ranking.ranker import PRIOR, SHORTLIST
from models.ranking.stored import Weights
from models.training.calibration import calibrate
from models.training.examples import ExampleMaker, Examples, at_start_of, item_effects, users_in
from models.training.linear import softmax_weights
from models.training.mix import HeldOut, base_prior, fit_mix
from models.training.perceptron import fit_perceptron
from models.training.repeats import fit_repeats
from models.training.trees import grow_trees

USERS_A_PART, HELD_OUT_USERS = 1024, 10_000
FIRST_PASS_USERS, MIN_USERS_FOR_TREES = 3000, 500  # with a hit
FEWEST_WINDOWS = 3  # no window gives more than this part of `training_users`
STRENGTH = 5.0  # the pull towards the starting weights, in users' worth of examples


class BlendTrainer:
    def __init__(self, config: BlendConfig, seed: int, counter: CountsOf) -> None:
        self.blend, self.config, self.seed, self.counter = Blend(config), config, seed, counter
        self.names: list[str] | None = None  # of the features
        self.waiting: list[Examples] = []  # with all candidates, until there is a first pass
        self.shortlists: list[Examples] = []
        # The held-out windows without the base models, with them, and as the blend has chosen.
        self.alone: list[HeldOut] = []
        self.joined: list[HeldOut] = []
        self.held_out: list[HeldOut] = []
        self.recall: dict[str, float] = {}
        self.importance: dict[str, float] = {}
        self._gains = torch.zeros(0)

    @property
    def findings(self) -> dict[str, Any]:
        may_be_kept = self._users >= self.config.training_users
        return {"recall": self.recall, "importance": self.importance, "may_be_kept": may_be_kept}

    def recounted(self, data: Dataset) -> Blend:
        return self.blend.recounted(data, self.counter)

    @torch.no_grad()
    def fit(self, base: Mapping[str, Model], validation: Window) -> Blend:
        """The blend with the counts of the validation window's start."""
        base = {name: base[name] for name in self.config.base_models(base)}
        self.blend.base, rows = Weights(base_prior(base)), _shuffled(validation)
        for window in self._earlier(validation) if len(rows) else ():
            maker = ExampleMaker(self.recounted(at_start_of(window)), {}, window)
            self._learn_from(maker, _shuffled(window), self.config.training_users // FEWEST_WINDOWS)
            del maker, window
            return_freed_pages()
        blend = self.recounted(at_start_of(validation))
        if validation.exclude_seen and blend.counts:  # the ranker then sees no repeat
            self.blend.repeats = fit_repeats(blend.counts, validation)
        if self._users < min(len(rows), HELD_OUT_USERS) / 4:
            # A young log, or a split with no calendar: half the users stand in for earlier windows.
            stand_ins, rows = rows[1::2], rows[::2]
            self._learn_from(
                ExampleMaker(blend, {}, validation), stand_ins, self.config.training_users
            )
        if self._users:
            self._fit_ranker()
            self._weigh(blend, base, validation, rows)
            calibrate(self.blend, blend, self.held_out, validation)
        return self.blend.with_counts(blend.counts)

    @torch.no_grad()
    def catch_up(self, holdout: Blend, base: Mapping[str, Model], test: Window) -> None:
        """Weigh the base models on the test window too, and fit the ranker on all windows."""
        if self.held_out and test.start_time is not None and len(test.rows):
            base = {name: base[name] for name in self.blend.base.names}
            self._weigh(holdout, base, test, _shuffled(test))
            calibrate(self.blend, holdout, self.held_out, test)
            self._fit_ranker()

    @property
    def _users(self) -> int:
        return users_in(self.waiting + self.shortlists)

    def _earlier(self, validation: Window) -> Iterator[Window]:
        """One window after another, back from the validation, until there are enough users."""
        backs = range(1, self.config.windows + 1 if validation.start_time is not None else 0)
        for back in with_progress(backs, len(backs), "Blend"):
            if self._users >= self.config.training_users:
                return
            window = validation.earlier(back * self.config.horizon_days)
            if not window.before.histories.clicked.any():
                return
            if len(window.rows):
                yield window

    def _learn_from(self, maker: ExampleMaker, rows: np.ndarray, most: int) -> None:
        """Keep the examples of the first of these rows, up to about `most` users with a hit."""

        def examples(part: np.ndarray) -> list[Examples]:
            found = []
            for each in maker(part, self.names):
                self.names = each.names
                found += self._kept(each.examples)
            return found

        enough = self._users + most
        for start in range(0, len(rows), 2 * USERS_A_PART):
            parts = _parts(rows[start : start + 2 * USERS_A_PART])
            found = [each for part in in_threads(examples, parts) for each in part]
            (self.shortlists if self.shortlists else self.waiting).extend(found)
            if users_in(self.waiting) >= FIRST_PASS_USERS:
                self._fit_first_pass()
            return_freed_pages()  # what is kept of each batch pins the pages around it
            if self._users >= enough:
                return

    def _kept(self, examples: Examples) -> list[Examples]:
        """The users who have a hit; once there is a first pass, in their shortlist."""
        if self.shortlists:
            examples = examples.best(self.blend.ranker.first_pass(examples.features), SHORTLIST)
        return [examples.with_a_hit()] if examples.hits.any() else []

    def _fit_first_pass(self) -> None:
        assert self.names
        prior = torch.tensor([PRIOR.get(name, 0.0) for name in self.names])
        first_pass = Weights.of(self.names, softmax_weights(self.waiting, prior, STRENGTH))
        self.blend.ranker.first_pass = first_pass
        shortlists = [each.best(first_pass(each.features), SHORTLIST) for each in self.waiting]
        self.waiting, self.shortlists = [], [each.with_a_hit() for each in shortlists]

    def _fit_ranker(self) -> None:
        if self.waiting:
            self._fit_first_pass()
        ranker, names = self.blend.ranker, self.blend.ranker.first_pass.names
        linear = softmax_weights(self.shortlists, ranker.first_pass.vector, STRENGTH)
        ranker.linear = Weights.of(names, linear)
        if self._users < MIN_USERS_FOR_TREES:
            return
        examples, effects = self.shortlists, item_effects(self.shortlists, ranker.linear)
        scores = [ranker.linear(e.features) + own for e, own in zip(examples, effects, strict=True)]
        return_freed_pages()
        ranker.perceptron = fit_perceptron(examples, scores, self.seed)
        ranker.trees, self._gains = grow_trees(examples, effects, self.seed)
        return_freed_pages()

    def _weigh(
        self, counted: Blend, base: Mapping[str, Model], window: Window, rows: np.ndarray
    ) -> None:
        """Fit the mix on a window that neither the ranker nor the base models have learned from.

        The ranker's examples never hold the base models' candidates. A blend that leaves them all
        out is thus the very blend that it would have been without them.
        """
        counted, rows = counted.with_counts(counted.counts), rows[:HELD_OUT_USERS]
        counted.base = Weights({})
        self.shortlists += self._hold_out(ExampleMaker(counted, {}, window), rows, self.alone)
        if base:
            counted.base = Weights(base_prior(base))
            self._hold_out(ExampleMaker(counted, base, window), rows, self.joined)
        self.held_out = fit_mix(self.blend, list(base), self.alone, self.joined)
        self.importance = self._importance()

    def _hold_out(
        self, maker: ExampleMaker, rows: np.ndarray, into: list[HeldOut]
    ) -> list[Examples]:
        """Add the users' scores to a list. Returns their examples, if no base model took part."""

        def scored(part: np.ndarray) -> list[tuple[HeldOut, list[Examples], Counter[str]]]:
            found = []
            for examples, _, base_scores, activity, recall in maker(part, self.names):
                parts = self.blend.ranker.parts(examples.features, examples.mask)
                scores = examples._replace(features=torch.dstack([parts, base_scores]))
                kept = [] if maker.base else self._kept(examples)
                found.append((HeldOut(scores, activity), kept, recall()))
            return found

        maker.catalogue.prepare_for(maker.window.before.take(rows))
        shortlists, recall = list[Examples](), Counter[str]()
        for held_out, kept, found in chain.from_iterable(in_threads(scored, _parts(rows))):
            into.append(held_out)
            shortlists += kept
            recall.update(found)
        self.recall = {name: float(total / len(rows)) for name, total in recall.items()}
        return_freed_pages()
        return shortlists

    def _importance(self) -> dict[str, float]:
        """Each feature's and base model's share of the scores' spread; the trees' goes by gain."""
        ranker, base = self.blend.ranker, self.blend.base
        spreads = torch.stack([each.scores.spread() for each in self.held_out]).sum(dim=0)
        own, _, *of_base = torch.cat([ranker.mix.vector, base.vector]).abs() * spreads
        of_features = torch.stack([each.spread() for each in self.shortlists[-16:]]).sum(dim=0)
        shares = _shares(ranker.linear.vector.abs() * of_features)
        if ranker.trees.is_grown:
            shares = (shares + _shares(self._gains)) / 2
        shares = _shares(torch.cat([own * shares, torch.tensor(of_base)]))
        return dict(zip([*ranker.names, *base.names], shares.tolist(), strict=True))


def _shares(amounts: Tensor) -> Tensor:
    return amounts / amounts.sum().clamp(min=1e-9)


def _shuffled(window: Window) -> np.ndarray:
    return np.random.default_rng(0).permutation(window.rows)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, max(len(rows) // USERS_A_PART, min(len(rows), 2)))
