"""Interest clusters by batched mean shift, and the distance to them. B: users, H: points."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from models.data.histories import Histories

SPACE_DIM, SVD_ROUNDS = 64, 4
HISTORY = 50  # the clicks that make a user's interests in that space
# The kernel is exp(-SHARPNESS * (distance / median pairwise distance)^2).
SHARPNESS = 4.0
MAX_SHIFTS = 30
# Both in median pairwise distances.
SETTLED = 1e-3
SAME_MODE = 0.1


def item_space(histories: Histories, item_count: int) -> Tensor:
    """Items as unit vectors from a seeded truncated SVD of the clicks; 0 with no click."""
    clicks = histories.where(histories.clicked).distinct()  # `clicks` would stay in memory
    shape = len(clicks), item_count
    matrix = sparse.csr_array(
        (np.ones(len(clicks.items), "f4"), clicks.items, clicks.offsets), shape
    )
    # The randomised SVD of Halko and others. PyTorch's own is slow on a sparse matrix.
    generator = torch.Generator().manual_seed(0)
    basis = torch.randn(item_count, min(SPACE_DIM, *shape), generator=generator)
    for side in (matrix, matrix.T) * SVD_ROUNDS:
        basis = _whitened(torch.from_numpy(side @ basis.numpy()))
    basis = torch.linalg.qr(torch.from_numpy(matrix @ basis.numpy())).Q
    by_item = torch.from_numpy(matrix.T @ basis.numpy())
    directions, strengths, _ = torch.linalg.svd(by_item, full_matrices=False)
    clicked = torch.from_numpy(np.bincount(clicks.items, minlength=item_count) > 0)
    return F.normalize(directions * strengths, dim=1) * clicked[:, None]


def _whitened(basis: Tensor) -> Tensor:
    """The same span in columns that are nearly orthonormal, at a fraction of a QR's cost."""
    variances, axes = torch.linalg.eigh((basis.T @ basis).double())
    floor = 1e-6 * variances.max() + 1e-30 if len(variances) else 0
    return basis @ (axes / variances.clamp(min=floor).sqrt()).float()


def distances(left: Tensor, right: Tensor) -> Tensor:
    """[B, N, D], [B, H, D] -> [B, N, H]. The floor keeps the root's gradient finite."""
    return _squared_distances(left, right).clamp(min=1e-8).sqrt()


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    lengths = left.square().sum(-1)[:, :, None] + right.square().sum(-1)[:, None]
    return torch.baddbmm(lengths, left, right.mT, alpha=-2)


def modes(points: Tensor, mask: Tensor) -> Tensor:
    """The mode of each point's cluster: [B, H, D], [B, H] -> [B, H, D].

    A mode is a weighted mean of the points. Gradient reaches the points, never the weights.
    """
    with torch.autocast(points.device.type, enabled=False):
        points = points.float()
        return _mode_weights(points.detach(), mask) @ points


def centroids(points: Tensor, mask: Tensor) -> Tensor:
    """As `modes`, where the whole history is one cluster."""
    return (shares_of(mask)[:, None] @ points.float()).float().expand_as(points)


CLUSTERINGS = {"mean_shift": modes, "single": centroids}


def shares_of(mask: Tensor) -> Tensor:
    """The weights of a mean over the positions in each row's `mask`."""
    return mask / mask.sum(dim=-1, keepdim=True).clamp(min=1)


def _mode_weights(points: Tensor, mask: Tensor) -> Tensor:
    pairs = mask[:, :, None] & mask[:, None]
    squared = _squared_distances(points, points).masked_fill(~pairs.triu(1), torch.nan)
    median = squared.flatten(1).nanmedian(dim=1).values.nan_to_num(1.0).clamp(min=1e-4)
    scaled = points / median.sqrt()[:, None, None]
    # Of -c|x - p|^2, the term in x alone cancels when the weights are normalised.
    offsets = (-SHARPNESS * scaled.square().sum(-1)).masked_fill(~mask, -1e30)[:, None]
    shifted, weights = scaled.clone(), torch.empty_like(squared)
    rows = torch.arange(len(points), device=points.device)
    for _ in range(MAX_SHIFTS):
        own, at = scaled[rows], shifted[rows]
        weights[rows] = found = torch.baddbmm(
            offsets[rows], at, own.mT, alpha=2 * SHARPNESS
        ).softmax(-1)
        moved = found @ own
        # Settling is decided for each point, so a result never depends on the rest of the batch.
        moving = (moved - at).square().sum(-1, keepdim=True) > SETTLED**2
        shifted[rows] = torch.where(moving, moved, at)
        if not points.is_cuda:  # asking a GPU would wait for it
            rows = rows[(moving[..., 0] & mask[rows]).any(dim=1)]
            if not len(rows):
                break
    near = (_squared_distances(shifted, shifted) < SAME_MODE**2) & pairs
    leaders = near.byte().argmax(dim=2)  # the first point that reached the same mode
    return weights.gather(1, leaders[:, :, None].expand_as(weights))


def unexpectedness(items: Tensor, point_modes: Tensor, mask: Tensor) -> Tensor:
    """[B, N, D], [B, H, D], [B, H] -> [B, N]; 0 for a user with no points.

    The mean over points of the distance to their mode is the mean over clusters by size.
    """
    with torch.autocast(items.device.type, enabled=False):
        return (distances(items.float(), point_modes) @ shares_of(mask)[:, :, None])[:, :, 0]
