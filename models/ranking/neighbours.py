"""Each vector's nearest others by cosine: exactly for few, and by an index for many."""

from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from models.data.vocabulary import UNKNOWN
from models.parallel import Spread, in_threads
from models.ranking.index import Found, Index

EXACT_UP_TO, ROWS_A_PART = 30_000, 8192
WANTED_RECALL, RECALL_SAMPLE = 0.95, 500


class Neighbours(NamedTuple):
    indexes: np.ndarray  # [vectors, K], padded with UNKNOWN
    cosines: np.ndarray
    recall: float  # against an exact search, on a sample


def nearest(
    vectors: np.ndarray,
    k: int,
    exact_up_to: int = EXACT_UP_TO,
    spread: Spread = in_threads,
    among: np.ndarray | None = None,
) -> Neighbours:
    """`among` has the rows that may be neighbours; by default all."""
    vectors = F.normalize(torch.from_numpy(vectors).float(), dim=1).numpy()
    targets = np.arange(len(vectors)) if among is None else among
    count, k = len(targets), min(k, len(targets) - (among is None))
    if k < 1:
        return Neighbours(np.zeros((len(vectors), 0), int), np.zeros((len(vectors), 0)), 1.0)
    index, recall = Index(vectors if among is None else vectors[among]), 1.0
    if count > exact_up_to:  # recall is tuned on one sample of the vectors, and measured on another
        drawn = np.random.default_rng(0).permutation(count)[: 2 * RECALL_SAMPLE]
        tuning, held_out = np.array_split(index.vectors[drawn], 2)
        index = Index.built(index.vectors, isqrt(count)).tuned(tuning, k + 1, WANTED_RECALL, skip=1)
        recall = index.recall(held_out, k + 1, skip=1)
    starts = range(0, len(vectors), ROWS_A_PART)
    parts = [(start, vectors[start : start + ROWS_A_PART]) for start in starts]
    indexes, cosines = zip(*spread(partial(_others, index, targets, k), parts), strict=True)
    return Neighbours(np.concatenate(indexes), np.concatenate(cosines), recall)


def _others(index: Index, targets: np.ndarray, k: int, part: tuple[int, np.ndarray]) -> Found:
    start, queries = part
    found, cosines = index.search(queries, k + 1)
    found = np.append(targets, UNKNOWN)[found]
    found[found == start + np.arange(len(queries))[:, None]] = UNKNOWN
    others = np.argsort(found == UNKNOWN, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, others, 1), np.take_along_axis(cosines, others, 1)
