"""The vectors with the highest inner product: exactly, or through FAISS at a measured recall."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from models.data.vocabulary import UNKNOWN
from models.ranking.top_k import top_k

SCORES_AT_ONCE, ROWS_AT_ONCE = 1 << 23, 1024
RESCORED_PER_RESULT, MOST_RESULTS = 10, 1024
Found = tuple[np.ndarray, np.ndarray]  # indexes and scores [queries, K], best first


class Index(NamedTuple):
    vectors: np.ndarray
    cells: Any = None  # FAISS's index; without it the search is exact
    cell_count: int = 0
    probes: int = 4  # how many of them a query visits

    @classmethod
    def built(cls, vectors: np.ndarray, count: int) -> "Index":
        """With this many cells. More take longer to build, and make a search quicker."""
        import faiss

        dim = vectors.shape[1]
        # Four bits a dimension are scanned nine times faster; the best are then scored exactly.
        kind = f"IVF{count},PQ{dim}x4fsr,RFlat"
        cells = faiss.index_factory(dim, kind, faiss.METRIC_INNER_PRODUCT)
        clustering = faiss.extract_index_ivf(cells).cp
        clustering.niter, clustering.max_points_per_centroid = 10, 64
        cells.train(vectors)
        cells.add(vectors)
        return cls(vectors, cells, count)

    @classmethod
    def loaded(cls, vectors: np.ndarray, file: Path) -> "Index":
        import faiss

        inner = faiss.extract_index_ivf(cells := faiss.read_index(str(file)))
        return cls(vectors, cells, inner.nlist, inner.nprobe)

    def save(self, file: Path) -> None:
        import faiss

        faiss.extract_index_ivf(self.cells).nprobe = self.probes
        faiss.write_index(self.cells, str(file))

    def tuned(self, queries: np.ndarray, k: int, recall: float, skip: int = 0) -> "Index":
        """With the fewest probes that reach this recall on the queries; exact if none do."""
        index, bars = self, self._exact(queries, k)[1][:, -1:]
        while index.cells and index._recall(queries, k, bars, skip) < recall:
            if index.probes >= self.cell_count:  # they differ by less than four bits can tell
                return Index(self.vectors)
            index = index._replace(probes=2 * index.probes)
        return index

    def recall(self, queries: np.ndarray, k: int, skip: int = 0) -> float:
        """Of each query's best K, less the first `skip`."""
        return self._recall(queries, k, self._exact(queries, k)[1][:, -1:], skip)

    def _recall(self, queries: np.ndarray, k: int, bars: np.ndarray, skip: int) -> float:
        found, scores = self.search(queries, k)
        # By score, as equal vectors are equally right.
        return float(((found != UNKNOWN) & (scores >= bars - 1e-5))[:, skip:].mean())

    def search(self, queries: np.ndarray, k: int) -> Found:
        if not self.cells or k > MOST_RESULTS:
            return self._exact(queries, k)
        import faiss

        inner, settings = faiss.SearchParametersIVF(), faiss.IndexRefineSearchParameters()
        inner.nprobe = self.probes
        settings.k_factor, settings.base_index_params = RESCORED_PER_RESULT, inner
        scores, found = self.cells.search(queries, k, params=settings)
        return found, scores

    def _exact(self, queries: np.ndarray, k: int) -> Found:
        table, found, best = torch.from_numpy(self.vectors), [], []
        at_once = min(max(SCORES_AT_ONCE // len(table), 1), ROWS_AT_ONCE)
        for some in torch.from_numpy(queries).split(at_once):
            found.append(top_k(scores := some @ table.T, k))
            best.append(scores.gather(1, found[-1]))
        return torch.cat(found).numpy(), torch.cat(best).numpy()
