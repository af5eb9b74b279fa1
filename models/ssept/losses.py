"""The three losses, each a weighted sum over N positions. D: dim, M: negatives."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# Logits made at one time: on a CPU few enough to stay in cache, on a GPU enough to fill it.
CHUNK_LOGITS = {"cpu": 1 << 20, "cuda": 1 << 26}
MIN_CHUNK_ROWS = 128


class Offsets(NamedTuple):
    """Position n has `table[rows[n]]` added to its logits."""

    table: Tensor  # [any, I]
    rows: Tensor  # [N]


def softmax_loss(
    states: Tensor,
    items: Tensor,
    targets: Tensor,
    weights: Tensor,
    excluded: Tensor | None = None,
    offsets: Offsets | None = None,
) -> Tensor:
    """Cross-entropy over all `items` [I, D], less each position's `excluded` [N, any] ones."""
    return _ChunkedSoftmax.apply(states, items, targets, weights, excluded, offsets, None)


class _ChunkedSoftmax(torch.autograd.Function):
    """Takes the gradient while a chunk's logits are at hand, so [N, I] never exists whole."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        items: Tensor,
        targets: Tensor,
        weights: Tensor,
        excluded: Tensor | None,
        offsets: Offsets | None,
        own: Tensor | None,  # [N] logits that stand in for those of the first item
    ) -> Tensor:
        kind = states.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else items.dtype
        rows = max(CHUNK_LOGITS[kind] // len(items) // MIN_CHUNK_ROWS, 1) * MIN_CHUNK_ROWS
        inputs, outputs = states.to(dtype), items.to(dtype)
        columns, weighted = outputs.T.contiguous(), (states * weights[:, None]).to(dtype)
        state_gradient, item_gradient = torch.empty_like(states), torch.zeros_like(items)
        likelihoods = torch.empty_like(weights)
        with torch.autocast(kind, enabled=False):
            for start in range(0, len(states), rows):
                chunk = slice(start, start + rows)
                target = targets[chunk, None]
                if offsets is None:
                    logits = inputs[chunk] @ columns
                else:
                    logits = offsets.table.index_select(0, offsets.rows[chunk]).to(dtype)
                    logits.addmm_(inputs[chunk], columns)
                if own is not None:
                    logits[:, 0] = own[chunk]
                if excluded is not None:
                    kept = logits.gather(1, target)
                    logits.scatter_(1, excluded[chunk], -torch.inf).scatter_(1, target, kept)
                errors = logits.softmax(dim=1)
                likelihood = errors.gather(1, target)
                errors.scatter_(1, target, (likelihood - 1) * (own is None))
                likelihoods[chunk] = likelihood[:, 0]
                state_gradient[chunk] = errors @ outputs
                item_gradient += errors.T @ weighted[chunk]
        own_gradient = None if own is None else (likelihoods - 1) * weights
        ctx.save_for_backward(state_gradient.mul_(weights[:, None]), item_gradient, own_gradient)
        return -(likelihoods.clamp(min=1e-30).log() * weights).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        states, items, own = (e if e is None else e * upstream for e in ctx.saved_tensors)
        return states, items, None, None, None, None, own


def sampled_softmax_loss(
    states: Tensor,
    positives: Tensor,
    negatives: Tensor,
    log_inclusion: Tensor,
    excluded: Tensor,
    weights: Tensor,
    offsets: Offsets | None = None,
    own_offsets: Tensor | float = 0,
) -> Tensor:
    """Softmax against `negatives` [M, D] that all positions share, with the log-Q correction.

    Dividing by each negative's chance of being drawn makes their sum an unbiased estimate of the
    sum over the catalogue. `excluded` [N, any] indexes the negatives that do not count for a
    position; index 0 is a dummy that never counts, and pads `excluded`. The `offsets` are the
    negatives', and `own_offsets` [N] the targets'.
    """
    first = excluded.new_zeros(len(states))
    table, rows = offsets or (log_inclusion.new_zeros(1, len(negatives)), first)
    own = (states * positives).sum(dim=1) + own_offsets
    corrected = Offsets(table - log_inclusion, rows)
    return _ChunkedSoftmax.apply(states, negatives, first, weights, excluded, corrected, own)


def bce_loss(positive: Tensor, negative: Tensor, usable: Tensor, weights: Tensor) -> Tensor:
    """The paper's loss, from logits [N] and [N, M]; the positive counts once."""
    losses = F.softplus(-positive) + (F.softplus(negative) * usable).sum(dim=1)
    return (losses * weights).sum()
