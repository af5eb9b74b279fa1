"""Fitting the blend to what users went on to click. B: users, P: candidates.

The count ranker learns from earlier windows, each counted as it stood at its start. The members
have trained on those, so they are weighed against the ranker on the validation window alone.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from models.base import Model
from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import ndcg
from models.evaluation.splits import Window
from models.memory import return_freed_pages
from models.parallel import in_threads, with_progress
from models.ranking.config import MEMBERS
from models.ranking.count_ranker import SHORTLIST
from models.ranking.ranker import Blend
from models.training.calibration import calibrate
from models.training.evidence import Evidence, counted_evidence, evidence_of, users_in
from models.training.linear import softmax_weights
from models.training.trees import grow_trees

USERS_A_WINDOW, VALIDATION_USERS = 1500, 3000
FIRST_PASS_WINDOWS = 4
EVENTS_AT_ONCE = 10_000_000  # windows that are counted side by side each hold a copy of the log
ENOUGH_USERS, MIN_USERS_FOR_TREES = 8000, 500  # with a hit, summed over windows
# The pull towards the starting weights, in users' worth of evidence.
RANKER_STRENGTH = 5.0
# The same for the mix, and as a share of the evidence: one window's users are not independent.
MIX_STRENGTH, MIX_SHARE = 1.0, 0.02
MIX_PRIOR = torch.tensor([0.2, 0.05, 0.0, 0.0, 0.8])  # the members, the trends and the ranker
# The linear score's share and the trees'. The first stays unless another is clearly better.
CHOICES = torch.tensor([[0.5, 0.5], [1.0, 0.0], [0.0, 1.0]])
CLEARLY = 1.0  # standard errors


class BlendTrainer:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.shortlists: list[Evidence] = []
        self.recall: dict[str, float] = {}
        self.worth: dict[str, float] = {}

    @torch.no_grad()
    def fit(self, blend: Blend, members: Mapping[str, Model], validation: Window) -> None:
        evaluator = Evaluator(validation, VALIDATION_USERS)
        latest = list(evidence_of(blend, members, evaluator, self.recall))
        if not users_in(_with_a_hit(latest)):
            return
        windows = _earlier_evidence(blend, validation)
        earlier = [each for _ in range(FIRST_PASS_WINDOWS) for each in next(windows, [])]
        if users_in(earlier) < users_in(_with_a_hit(latest)) / 2:
            # A young log, or a split with no calendar: half the users stand in for earlier windows.
            earlier += _with_a_hit(_counted(each.every_other(1)) for each in latest)
            latest = [each.every_other(0) for each in latest]
        prior = blend.prior().index_fill(0, torch.arange(len(MEMBERS)), 0)
        blend.ranker.first_pass.set(softmax_weights(earlier, prior, RANKER_STRENGTH))
        self._keep(blend, earlier)
        del earlier
        while (
            users_in(self.shortlists) < ENOUGH_USERS and (more := next(windows, None)) is not None
        ):
            self._keep(blend, more)
        self._fit_ranker(blend)
        parts = [
            each._replace(features=blend.ranker.parts(each.features, each.mask)) for each in latest
        ]
        _weigh(blend, latest, parts, _choice(parts) if blend.ranker.trees.is_grown else CHOICES[1])
        calibrate(blend, latest, validation)
        self.worth = _worth(blend, latest, parts)
        self._keep(blend, map(_counted, latest))

    @torch.no_grad()
    def catch_up(self, blend: Blend, holdout: Blend, test: Window) -> None:
        """Fit the ranker again, with the validation window and the test window as well."""
        if self.shortlists and test.start_time is not None:
            self._keep(blend, evidence_of(holdout, {}, Evaluator(test, VALIDATION_USERS)))
            self._fit_ranker(blend)

    def _keep(self, blend: Blend, evidence: Iterable[Evidence]) -> None:
        first_pass = blend.ranker.first_pass
        self.shortlists += _with_a_hit(
            each.best(first_pass(each.features), SHORTLIST) for each in evidence
        )

    def _fit_ranker(self, blend: Blend) -> None:
        ranker = blend.ranker
        ranker.linear.set(
            softmax_weights(self.shortlists, ranker.first_pass.vector(), RANKER_STRENGTH)
        )
        is_wanted = not ranker.mix.any() or ranker.mix[1]
        if is_wanted and users_in(self.shortlists) >= MIN_USERS_FOR_TREES:
            ranker.trees.set(grow_trees(self.shortlists, blend.names, len(MEMBERS), self.seed))


def _earlier_evidence(blend: Blend, validation: Window) -> Iterator[list[Evidence]]:
    """One window after another, back from the validation."""

    def evidence(back: int) -> list[Evidence] | None:
        window = validation.earlier(back * blend.config.horizon_days)
        if not window.before.histories.clicked.any():
            return None
        return _with_a_hit(counted_evidence(blend.config, window, USERS_A_WINDOW))

    backs = range(1, blend.config.windows + 1 if validation.start_time is not None else 0)
    room = max(EVENTS_AT_ONCE // max(len(validation.data.histories.items), 1), 1)
    step = min(torch.get_num_threads(), room, FIRST_PASS_WINDOWS)
    starts = range(0, len(backs), step)
    for start in with_progress(starts, len(starts), "Blend"):
        found = in_threads(evidence, backs[start : start + step])
        return_freed_pages()  # what is kept of each window pins the pages around it
        yield from (each for each in found if each is not None)


def _with_a_hit(evidence: Iterable[Evidence]) -> list[Evidence]:
    return [each.with_a_hit() for each in evidence if each.hits.any()]


def _counted(evidence: Evidence) -> Evidence:
    """Without the members' scores."""
    return evidence._replace(
        features=evidence.features.index_fill(2, torch.arange(len(MEMBERS)), 0)
    )


def _choice(parts: list[Evidence]) -> Tensor:
    def per_user(choice: Tensor) -> np.ndarray:
        lists = (each.best(each.features @ choice, 10) for each in parts)
        return np.concatenate([ndcg(each.hits.numpy(), each.clicked.numpy()) for each in lists])

    usual, *others = map(per_user, CHOICES)
    leads = [(e - usual).mean() - CLEARLY * (e - usual).std() / len(usual) ** 0.5 for e in others]
    return CHOICES[np.argmax([0, *leads])]


def _weigh(blend: Blend, latest: list[Evidence], parts: list[Evidence], choice: Tensor) -> None:
    """The members hold popularity too, so the trends are free to make room for them."""
    alone, first = torch.eye(len(blend.names)), len(MEMBERS)
    trends = alone[[name.startswith("trend") for name in blend.names]].mean(dim=0)
    sums = torch.cat([alone[:first], trends[None]])
    mixed = [
        each._replace(
            features=torch.cat([each.features @ sums.T, part.features @ choice[:, None]], 2)
        )
        for each, part in zip(latest, parts, strict=True)
    ]
    is_member = torch.stack([each.spread()[:first] for each in mixed]).any(dim=0)
    prior = torch.cat([MIX_PRIOR[:first] * is_member, MIX_PRIOR[first:]])
    strength = max(MIX_STRENGTH, MIX_SHARE * sum(float(each.gains.sum()) for each in mixed))
    weights = softmax_weights(mixed, prior, strength)
    blend.weights.set(weights[:-1] @ sums)
    blend.ranker.mix.copy_(weights[-1] * choice)


def _worth(blend: Blend, latest: list[Evidence], parts: list[Evidence]) -> dict[str, float]:
    """Each feature's share of the scores' spread; the trees' is shared out by gain."""
    of_features, of_parts = (
        torch.stack([e.spread() for e in each]).sum(0) for each in (latest, parts)
    )
    ranker = blend.ranker
    worth = (blend.weights.vector() + ranker.mix[0] * ranker.linear.vector()).abs() * of_features
    if ranker.trees.is_grown:
        gain = torch.from_numpy(ranker.trees.booster.feature_importance("gain")).float()
        worth[len(MEMBERS) :] += (
            ranker.mix[1].abs() * of_parts[1] * gain / gain.sum().clamp(min=1e-9)
        )
    return dict(zip(blend.names, (worth / worth.sum().clamp(min=1e-9)).tolist(), strict=True))
