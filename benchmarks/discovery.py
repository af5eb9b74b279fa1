"""What `discovery` trades, beside other ways to surprise, and what each part of PURS's term adds.

All start from the blend's chances for the same candidates, which are new to the user.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.datasets import KEPT
from benchmarks.nights import trained_night
from models.base import Candidates, Model
from models.baselines.dpp import greedy_map
from models.baselines.hom_lin import deviation
from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import means
from models.interests import HISTORY
from models.purs.config import ABLATIONS
from models.purs.model import PURS
from models.purs.surprise import Surprise
from models.ranking.batch import Batch, batches_of
from models.ranking.objective import LOG_WEIGHT
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, Policy
from models.ranking.top_k import top_k

K, USUAL = 10, 0.5
DIALS = {
    "discovery": (0.25, USUAL, 0.75, 1),
    "one weight": (1.25, 1.5, 2, 3, 5),
    "DPP": (0.8, 0.6, 0.4, 0.2, 0.1),  # theta
    "HOM-LIN": (1, 2, 4, 8),  # lambda
}
MEASURES = {
    "ndcg_at_10": "NDCG@10",
    "far_hits_at_10": "Far hits",
    "unexpectedness_at_10": "Unexpectedness",
}
Results = dict[tuple[str, float], np.ndarray]  # by way and dial, [MEASURES] over the plain list's
Rescore = Callable[[Candidates], Tensor]


@torch.inference_mode()
def results_of(models: dict[str, Model], evaluator: Evaluator) -> tuple[np.ndarray, Results]:
    blend, purs, past = models["blend"], models["purs"], evaluator.past
    assert isinstance(purs, PURS)
    surprise = purs.surprise
    assert surprise

    def measure(items: np.ndarray) -> np.ndarray:
        found = means(evaluator.per_user(items, surprise=True))
        return np.array([found[name] for name in MEASURES])

    def served(discovery: float) -> np.ndarray:
        recommender = Recommender(models, Policy(K, True, discovery=discovery))
        return evaluator.ranked(recommender, ["blend"])["blend"]

    plain, batches = served(0), _candidates(models, evaluator)
    in_data = blend.items.map_to(past.items.vocabulary)
    vectors = surprise.vectors[blend.items.map_to(purs.items.vocabulary)].float()

    def reranked(rescore: Rescore) -> np.ndarray:
        """Chosen by the new scores and, like `discovery`'s, listed by chance."""
        items = plain.copy()
        for batch in batches:
            best = batch.at(top_k(rescore(batch).where(batch.mask, -torch.inf), K))
            items[batch.rows] = in_data[best.at(top_k(best.scores, K)).items]
        return items

    def one_weight(weight: float, batch: Candidates) -> Tensor:
        own, mask = map(torch.from_numpy, batch.histories.clicks.padded(HISTORY))
        to_purs = torch.from_numpy(blend.items.map_to(purs.items.vocabulary)).long()
        is_far = surprise.unexp(to_purs[own], mask, to_purs[batch.items]) > surprise.scale[0]
        return batch.scores + float(np.log(weight)) * is_far

    def dpp(theta: float, batch: Candidates) -> Tensor:
        return greedy_map(batch.scores, vectors[batch.items], theta, K)

    def hom_lin(weight: float, batch: Candidates) -> Tensor:
        own, mask = map(torch.from_numpy, batch.histories.clicks.padded(HISTORY))
        return batch.scores - weight * deviation(vectors[batch.items], vectors[own], mask)

    def ablated(variant: PURS, batch: Candidates) -> Tensor:
        histories = past.take(batch.rows).histories_in(purs.users, purs.items)
        items = torch.from_numpy(blend.items.map_to(purs.items.vocabulary)).long()[batch.items]
        return batch.scores + USUAL * LOG_WEIGHT * variant.surprise_of(histories, items)

    lists = {("discovery", dial): served(dial) for dial in DIALS["discovery"]}
    for name, way in (("one weight", one_weight), ("DPP", dpp), ("HOM-LIN", hom_lin)):
        lists |= {(name, dial): reranked(partial(way, dial)) for dial in DIALS[name]}
    for name in ABLATIONS:
        if (variant := _ablated(purs, name, evaluator)) is None:
            lists[name, USUAL] = plain
        else:
            lists[name, USUAL] = reranked(partial(ablated, variant))
    base = measure(plain)
    return base, {key: measure(items) / base for key, items in lists.items()}


def _candidates(models: dict[str, Model], evaluator: Evaluator) -> list[Candidates]:
    """Those of a list with discovery, with the logs of their chances."""
    policy = Policy(K, True, discovery=1)
    catalogue, blend, found = Recommender(models, policy).catalogue, models["blend"], []
    for rows in batches_of(catalogue, evaluator.past):
        ranked = Batch(catalogue, evaluator.past.take(rows), {MAIN: policy.depth}).ranked(
            "blend", MAIN
        )
        found.append(
            blend.rescored(ranked, blend.log_chances(ranked))._replace(rows=rows[ranked.rows])
        )
    return found


def _ablated(purs: PURS, name: str, evaluator: Evaluator) -> PURS | None:
    """The term is fitted apart from the rest of PURS, so a variant shares the trained weights."""
    variant = deepcopy(purs)
    variant.config = purs.config.model_copy(update=ABLATIONS[name])
    if not variant.config.unexpectedness:
        return None
    variant.surprise = Surprise(variant.config, len(purs.items))
    variant.surprise.count(evaluator.window.before.histories_in(purs.users, purs.items))
    return variant


def _plot(results: dict[str, Results]) -> None:
    plot = Figure(figsize=(2.8 * len(results) + 0.6, 3.4), layout="constrained")
    grid = plot.subplots(1, len(results), sharey=True)
    for axes, (row, found) in zip(grid, results.items(), strict=True):
        for name, dials in DIALS.items():
            curve = np.array([np.ones(len(MEASURES)), *(found[name, dial] for dial in dials)])
            axes.plot(curve[:, 1], curve[:, 0], ".-", label=name)
        axes.plot(1.25, 0.9, "k+", markersize=10, label="goal")
        axes.set(xlabel="Far hits", ylim=(0.7, 1.03), title=row)
        axes.grid(alpha=0.3)
    grid[0].set_ylabel("NDCG@10; both over the plain list's")
    grid[-1].legend()
    plot.savefig(KEPT / "discovery.png", dpi=90)


def table(rows: list[str]) -> Iterator[list[object]]:
    def lines(row: str) -> Iterator[list[object]]:
        for (name, dial), shares in results[row].items():
            yield [row, f"{name} {dial}", *(f"{share - 1:+.1%}" for share in shares)]

    yield ["data", "setting", *MEASURES.values()]
    results: dict[str, Results] = {}
    for row in rows or ("retail", "beauty", "journey"):
        models, week = trained_night(row)
        base, results[row] = results_of(models, Evaluator(replace(week, exclude_seen=True)))
        yield [row, "plain", *(f"{value:.4f}" for value in base)]
        yield from lines(row)
    each = list(results.values())
    results["mean"] = {key: np.mean([found[key] for found in each], axis=0) for key in each[0]}
    yield from lines("mean")
    _plot(results)
