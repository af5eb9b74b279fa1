"""What `publish.serendipity` trades, beside DPP's and HOM-LIN's ways of doing so.

All three start from the blend's relevance of the same wide candidates, in PURS's item space.
"""

from collections.abc import Callable, Iterator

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
from models.evaluation.metrics import coverage, means
from models.purs.model import PURS
from models.ranking.ranker import Blend
from models.ranking.recommender import Recommender
from models.ranking.rules import Policy
from models.ranking.top_k import top_k

K = 10
DIALS = {
    "serendipity": (0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.7),
    "DPP, theta": (0.7, 0.5, 0.3, 0.2, 0.1, 0.05),
    "HOM-LIN, lambda": (1, 2, 4, 8, 16),
}
MEASURES = ("NDCG@10", "Unexpectedness", "Coverage")
Curves = dict[str, np.ndarray]  # [settings, MEASURES], as shares of the plain blend's


@torch.inference_mode()
def _curves(models: dict[str, Model], evaluator: Evaluator) -> tuple[np.ndarray, Curves]:
    blend, purs, exclude_seen = models["blend"], models["purs"], evaluator.window.exclude_seen
    assert isinstance(blend, Blend)
    assert isinstance(purs, PURS)

    def measure(items: np.ndarray) -> np.ndarray:
        found = means(evaluator.per_user(items, surprise=True))
        spread = coverage(items, len(blend.items))
        return np.array([found["ndcg_at_10"], found["unexpectedness_at_10"], spread])

    def recommender(serendipity: float) -> Recommender:
        return Recommender(models, Policy(K, exclude_seen, serendipity=serendipity))

    def served(serendipity: float) -> np.ndarray:
        return evaluator.ranked(recommender(serendipity), ["blend"])["blend"]

    plain, wide = served(0), recommender(1)
    retrieved = wide.selector.retrieve(evaluator.past, ["blend"], K)
    batches = [
        blend.rescored(batch, blend.rank(batch, wide.members["blend"]))
        for batch in wide.selector.select("blend", evaluator.past, K, retrieved)
    ]
    in_data = blend.items.map_to(evaluator.past.items.vocabulary)
    vectors = purs.embed_item(torch.from_numpy(blend.items.map_to(purs.items.vocabulary)).long())[0]

    def dpp(batch: Candidates, theta: float) -> Tensor:
        return greedy_map(batch.scores, vectors[batch.items], theta, K)

    def hom_lin(batch: Candidates, weight: float) -> Tensor:
        history, mask = map(torch.from_numpy, batch.histories.padded(purs.config.max_length))
        return batch.scores - weight * deviation(vectors[batch.items], vectors[history], mask)

    def reranked(rescore: Callable[[Candidates, float], Tensor], dial: float) -> np.ndarray:
        items = plain.copy()
        for batch in batches:
            best = top_k(rescore(batch, dial).where(batch.mask, -torch.inf), K)
            items[batch.rows] = in_data[batch.items.gather(1, best)]
        return items

    ways = served, lambda dial: reranked(dpp, dial), lambda dial: reranked(hom_lin, dial)
    base = measure(plain)
    return base, {
        name: np.array([measure(way(dial)) / base for dial in dials])
        for (name, dials), way in zip(DIALS.items(), ways, strict=True)
    }


def _plot(results: dict[str, Curves]) -> None:
    plot = Figure(figsize=(3 * len(results) + 1, 6), layout="constrained")
    grid = plot.subplots(2, len(results), sharey=True, squeeze=False)
    for column, (row, curves) in enumerate(results.items()):
        for measure, axes, goal in zip((1, 2), grid[:, column], (1.1, 1.2), strict=True):
            for name, curve in curves.items():
                label = name.partition(",")[0]
                axes.plot([1, *curve[:, measure]], [1, *curve[:, 0]], ".-", label=label)
            axes.plot(goal, 0.95, "k+", markersize=10, label="goal")
            axes.set(xlabel=MEASURES[measure], ylim=(0.6, 1.05), title=row if measure == 1 else "")
            axes.grid(alpha=0.3)
    plot.supylabel("NDCG@10; all three as shares of the plain blend's")
    grid[0, 0].legend()
    plot.savefig(KEPT / "serendipity.png", dpi=90)


def table(rows: list[str]) -> Iterator[list[object]]:
    yield ["data", "setting", *MEASURES]
    results = {}
    for row in rows or ("movietweetings", "retail", "retail-repeats", "ml-100k"):
        models, window = trained_night(row)
        base, results[row] = _curves(models, Evaluator(window))
        yield [row, "plain", *(f"{value:.4f}" for value in base)]
        for name, curve in results[row].items():
            for dial, shares in zip(DIALS[name], curve, strict=True):
                yield [row, f"{name} {dial}", *(f"{share - 1:+.1%}" for share in shares)]
    _plot(results)
