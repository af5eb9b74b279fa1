"""What the blend's count features share. B: users, P: candidates, A: the items in a plane."""

from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from models.base import Candidates, Plane
from models.data.dataset import Entities
from models.data.histories import SECONDS_PER_DAY, Histories

# Planes cover this many of the most clicked items, so their cost does not follow the catalogue.
ACTIVE_ITEMS = 10_000
USERS_IN_CACHE = 8
DENSE_SHARE = 0.15  # a row that is fuller than this is quicker to add as a whole


class Resizing(nn.Module):
    """Its buffers take whatever shape the loaded ones have."""

    def _load_from_state_dict(self, *given: Any, **named: Any) -> None:
        stored, prefix = given[:2]
        for name in list(self._buffers.keys() - self._non_persistent_buffers_set):
            if prefix + name in stored:
                setattr(self, name, torch.empty_like(stored[prefix + name]))
        super()._load_from_state_dict(*given, **named)


class Counts(nn.Module):
    """Counted on a log in one pass; gives a feature for each of `names`."""

    names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__()
        self.item_count = len(items)
        # Ages are in days for a horizon of a week, and shrink or grow with the horizon.
        self.unit = horizon_days * SECONDS_PER_DAY / 7

    def count(self, histories: Histories) -> None: ...

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        """Scores of many items at once. Each plane is also a source of candidates."""
        return {}

    def forward(self, candidates: Candidates, now: int) -> list[Tensor]:
        """For each name [B, P], or [B, 1] where only the user matters."""
        raise NotImplementedError

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        """[B], [B, K] -> [B, K, H]: how much each of a row's clicks speaks for each item."""
        raise NotImplementedError

    def ages(self, times: np.ndarray, now: np.ndarray | int) -> np.ndarray:
        return ((now - times).clip(min=0) / self.unit).astype(np.float32)

    def active_items(self, histories: Histories, most: int = ACTIVE_ITEMS) -> np.ndarray:
        clicks = histories.clicks.latest
        ages = self.ages(clicks.times, histories.times.max())
        users = np.bincount(clicks.items, np.exp2(-ages / 30) + 0.02, self.item_count)
        return np.argsort(-users, kind="stable")[: min(most, np.count_nonzero(users))]


class SparseRows(Resizing):
    """A sparse matrix as buffers."""

    offsets: Tensor
    columns: Tensor
    values: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.zeros(1, dtype=torch.int32))
        self.register_buffer("columns", torch.zeros(0, dtype=torch.int32))
        self.register_buffer("values", torch.zeros(0))

    def set(self, matrix: sparse.sparray) -> None:
        rows = matrix.tocsr()
        self.offsets, self.columns = (torch.tensor(a).int() for a in (rows.indptr, rows.indices))
        self.values = torch.tensor(rows.data).float()

    def forward(self, dense: Tensor) -> Tensor:
        """This matrix [R, C] times `dense` [C, any]."""
        return nn.functional.embedding_bag(
            self.columns,
            dense,
            self.offsets,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def summed(self, histories: Histories, weights: np.ndarray, width: int) -> Tensor:
        """[B, width]: the weighted sum of the rows of each user's items."""
        rows, sums = self._matrix(width), np.zeros((len(histories), width), np.float32)
        own = matrix_of(histories, weights, rows.shape[0])
        is_dense = np.diff(rows.indptr) > DENSE_SHARE * width
        of_dense = own[:, is_dense] @ rows[is_dense].toarray()
        own.data[is_dense[own.indices]] = 0
        own.eliminate_zeros()
        # SciPy's product of two sparse matrices is slow where the result is dense.
        for start in range(0, len(sums), USERS_IN_CACHE):
            ends = own.indptr[start : start + USERS_IN_CACHE + 1]
            picked = rows[own.indices[ends[0] : ends[-1]]]
            picked.data *= np.repeat(own.data[ends[0] : ends[-1]], np.diff(picked.indptr))
            joined = picked.data, picked.indices, picked.indptr[ends - ends[0]]
            part = sums[start : start + USERS_IN_CACHE]
            sparse.csr_array(joined, part.shape).toarray(out=part)
        return torch.from_numpy(sums).add_(torch.from_numpy(of_dense))

    def cells(self, rows: Tensor, columns: Tensor, width: int) -> Tensor:
        """[B, R], [B, C] -> [B, R, C]; 0 for a row or a column that the matrix lacks."""
        matrix, (down, across) = self._matrix(width), (rows[:, :, None], columns[:, None])
        inside = (down >= 0) & (down < matrix.shape[0]) & (across >= 0)
        found = torch.zeros(inside.shape)
        if inside.any():
            at = tuple(each.expand_as(inside)[inside].numpy().copy() for each in (down, across))
            found[inside] = torch.from_numpy(matrix[at])
        return found

    def _matrix(self, width: int) -> sparse.csr_array:
        arrays = self.values.numpy(), self.columns.numpy(), self.offsets.numpy()
        return sparse.csr_array(arrays, (len(self.offsets) - 1, width))


def matrix_of(histories: Histories, weights: np.ndarray, item_count: int) -> sparse.csr_array:
    """[rows, items], without the events on later items."""
    known = histories.items < item_count
    cells = histories.rows[known], histories.items[known]
    return sparse.csr_array(
        (weights[known].astype(np.float32), cells), (len(histories), item_count)
    )


def fading_clicks(clicks: Histories, half_life: float) -> tuple[Tensor, Tensor]:
    """All of each row's items, and weights that halve every `half_life` clicks; both [B, H]."""
    items, weights = clicks.fading(int(clicks.lengths.max()), half_life)
    return torch.from_numpy(items).long(), torch.from_numpy(weights)


def latest_users(histories: Histories, most: int, events_each: int) -> Histories:
    """The last events of the users who were active last, among those who have two."""
    rows = np.flatnonzero(histories.lengths > 1)
    last = histories.times[histories.offsets[rows + 1] - 1]
    return histories.take(np.sort(rows[np.argsort(-last, kind="stable")[:most]])).tail(events_each)
