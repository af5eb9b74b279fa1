"""Each vector's nearest others by cosine: exactly for few, and through FAISS for many."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from models.data.vocabulary import UNKNOWN
from models.ranking.top_k import top_k

EXACT_UP_TO = 30_000
ROWS_AT_ONCE = 1024
WANTED_RECALL, RECALL_SAMPLE = 0.95, 500
RESCORED_PER_RESULT = 10


class Neighbours(NamedTuple):
    indexes: np.ndarray  # [vectors, K], padded with UNKNOWN
    cosines: np.ndarray
    recall: float  # against an exact search, on a sample


@torch.inference_mode()
def nearest(vectors: np.ndarray, k: int, exact_up_to: int = EXACT_UP_TO) -> Neighbours:
    vectors = F.normalize(torch.from_numpy(vectors).float(), dim=1).numpy()
    everyone, k = np.arange(len(vectors)), min(k, len(vectors) - 1)
    if k < 1:
        return Neighbours(np.zeros((len(vectors), 0), int), np.zeros((len(vectors), 0)), 1.0)
    if len(vectors) <= exact_up_to:
        return Neighbours(*_exact(vectors, everyone, k), 1.0)
    return _approximate(vectors, k)


def _exact(vectors: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    table, indexes, cosines = torch.from_numpy(vectors), [], []
    at_once = min(max((1 << 26) // len(table), 1), ROWS_AT_ONCE)
    for some in torch.from_numpy(rows).split(at_once):
        scores = table[some] @ table.T
        scores[torch.arange(len(some)), some] = -torch.inf
        indexes.append(top_k(scores, k))
        cosines.append(scores.gather(1, indexes[-1]))
    return torch.cat(indexes).numpy(), torch.cat(cosines).numpy()


def _approximate(vectors: np.ndarray, k: int) -> Neighbours:
    """Search with FAISS. Recall is tuned on one sample of the vectors, and measured on another."""
    import faiss

    cells = int(len(vectors) ** 0.5)
    dim = vectors.shape[1]
    # Four bits a dimension are scanned nine times faster; the best are then scored exactly.
    kind = f"IVF{cells},PQ{dim}x4fsr,RFlat"
    index: Any = faiss.index_factory(dim, kind, faiss.METRIC_INNER_PRODUCT)
    index.k_factor, by_cell = RESCORED_PER_RESULT, faiss.extract_index_ivf(index)
    by_cell.cp.niter, by_cell.cp.max_points_per_centroid = 10, 64
    index.train(vectors)
    index.add(vectors)

    def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cosines, found = index.search(vectors[rows], k + 1)
        others = np.argsort(found == rows[:, None], axis=1, kind="stable")[:, :k]
        return np.take_along_axis(found, others, 1), np.take_along_axis(cosines, others, 1)

    def recall(rows: np.ndarray, bars: np.ndarray) -> float:
        found, cosines = search(rows)
        # By score, as equal vectors are equally right.
        return float(((found != UNKNOWN) & (cosines >= bars - 1e-5)).mean())

    drawn = np.random.default_rng(0).permutation(len(vectors))[: 2 * RECALL_SAMPLE]
    tuning, held_out = (
        (rows, _exact(vectors, rows, k)[1][:, -1:]) for rows in np.array_split(drawn, 2)
    )
    by_cell.nprobe = 4
    while recall(*tuning) < WANTED_RECALL:
        if by_cell.nprobe >= cells:  # the vectors differ by less than four bits can tell
            return Neighbours(*_exact(vectors, np.arange(len(vectors)), k), 1.0)
        by_cell.nprobe *= 2
    return Neighbours(*search(np.arange(len(vectors))), recall(*held_out))
