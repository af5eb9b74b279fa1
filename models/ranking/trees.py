"""Boosted trees as arrays, and a loop that takes all of a user's candidates through each at once.

B: users, S: candidates, T: trees, N: splits in a tree.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.compiled import compiled
from models.resizing import Resizing


class Trees(Resizing):
    """A tree's nodes 0 to N - 1 are its splits, parents first, and the nodes after them leaves."""

    features: Tensor  # [T, N]
    thresholds: Tensor  # [T, N]
    branches: Tensor  # [T, N, 2] for a value up to the threshold, and for one above it
    values: Tensor  # [T, 2N + 1]

    def __init__(self, count: int = 0, splits: int = 0) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(count, splits, dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(count, splits))
        self.register_buffer("branches", torch.full((count, splits, 2), splits, dtype=torch.int32))
        self.register_buffer("values", torch.zeros(count, 2 * splits + 1))

    @classmethod
    def of(cls, dumped: dict[str, Any], splits: int) -> "Trees":
        """From LightGBM's `dump_model`, for features that are never missing."""
        trees = cls(len(dumped["tree_info"]), splits)
        features, thresholds, branches, values = (each.numpy() for each in trees.buffers())

        def add(tree: int, node: dict[str, Any]) -> int:
            if "split_index" not in node:
                values[tree, leaf := splits + node.get("leaf_index", 0)] = node["leaf_value"]
                return leaf
            at, exact = (tree, node["split_index"]), np.float64(node["threshold"])
            rounded = np.float32(exact)
            features[at] = node["split_feature"]
            thresholds[at] = rounded if rounded <= exact else np.nextafter(rounded, -np.inf)
            branches[at] = [add(tree, node[side]) for side in ("left_child", "right_child")]
            return at[1]

        for number, tree in enumerate(dumped["tree_info"]):
            add(number, tree["tree_structure"])
        return trees

    @property
    def is_grown(self) -> bool:
        return len(self.values) > 0

    def forward(self, features: Tensor) -> Tensor:  # [B, S, features] -> [B, S]
        arrays = (each.numpy() for each in self.buffers())
        return torch.from_numpy(_sum_leaves(features.mT.contiguous().numpy(), *arrays))


@compiled
def _sum_leaves(
    rows: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    branches: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Every split is tried on every candidate, which runs in vector registers with no branch."""
    users, _, count = rows.shape
    sums, nodes = np.zeros((users, count), np.float32), np.empty(count, np.int32)
    for user in range(users):
        for tree in range(len(features)):
            nodes[:] = 0
            for split in range(features.shape[1]):
                own, threshold = rows[user, features[tree, split]], thresholds[tree, split]
                here, left, right = (
                    np.int32(split),
                    branches[tree, split, 0],
                    branches[tree, split, 1],
                )
                for n in range(count):
                    onward = left if own[n] <= threshold else right
                    nodes[n] = onward if nodes[n] == here else nodes[n]
            for n in range(count):
                sums[user, n] += values[tree, np.uint32(nodes[n])]
    return sums
