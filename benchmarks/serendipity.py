"""What `publish.serendipity` trades, beside DPP's and HOM-LIN's ways of doing so.

All three start from the blend's relevance over the same wide pool, in PURS's item space.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from models.blend.model import Blend
from models.evaluation.measure import Judge
from models.lineup import ranker_for
from torch import Tensor

from benchmarks.datasets import KEPT
from benchmarks.nights import CASES, trained_night
from models.base import Model, Pool
from models.baselines.dpp import greedy_map
from models.baselines.hom_lin import deviation
from models.evaluation.metrics import coverage, means
from models.purs.model import PURS
from models.ranking import top_k

K = 10
DIALS = {
    "serendipity": (0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.7),
    "DPP, theta": (0.7, 0.5, 0.3, 0.2, 0.1, 0.05),
    "HOM-LIN, lambda": (1, 2, 4, 8, 16),
}
MEASURES = ("NDCG@10", "Unexpectedness", "Coverage")
Curves = dict[str, np.ndarray]  # [settings, MEASURES], as shares of the plain blend's


@torch.inference_mode()
def _curves(models: dict[str, Model[Any]], judge: Judge) -> tuple[np.ndarray, Curves]:
    blend, purs, exclude_seen = models["blend"], models["purs"], judge.window.exclude_seen
    assert isinstance(blend, Blend)
    assert isinstance(purs, PURS)

    def measure(items: np.ndarray) -> np.ndarray:
        found = means(judge.per_user(items, surprise=True))
        spread = coverage(items, len(blend.items))
        return np.array([found["ndcg_at_10"], found["unexpectedness_at_10"], spread])

    def served(serendipity: float) -> np.ndarray:
        return judge.ranked(ranker_for("blend", models, exclude_seen, serendipity=serendipity), K)

    plain = served(0)
    pools = [
        pool._replace(scores=(blend.signals(pool) @ blend.weights).where(pool.real, -torch.inf))
        for pool in ranker_for("blend", models, exclude_seen, serendipity=1).pools(judge.past, K)
    ]
    in_data = blend.items.map_to(judge.past.items.vocabulary)
    vectors = purs.embed_item(torch.from_numpy(blend.items.map_to(purs.items.vocabulary)).long())[0]

    def dpp(pool: Pool, theta: float) -> Tensor:
        return greedy_map(pool.scores, vectors[pool.items], theta, K)

    def hom_lin(pool: Pool, weight: float) -> Tensor:
        history, real = map(torch.from_numpy, pool.histories.padded(purs.config.max_length))
        return pool.scores - weight * deviation(vectors[pool.items], vectors[history], real)

    def reranked(rescore: Callable[[Pool, float], Tensor], dial: float) -> np.ndarray:
        items = plain.copy()
        for pool in pools:
            best = top_k(rescore(pool, dial).where(pool.real, -torch.inf), K)
            items[pool.rows] = in_data[pool.items.gather(1, best)]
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
    for row in rows or CASES:
        models, window = trained_night(row)
        base, results[row] = _curves(models, Judge(window))
        yield [row, "plain", *(f"{value:.4f}" for value in base)]
        for name, curve in results[row].items():
            for dial, shares in zip(DIALS[name], curve, strict=True):
                yield [row, f"{name} {dial}", *(f"{share - 1:+.1%}" for share in shares)]
    _plot(results)
