"""Linear fits by Newton's method, to which correlated features are no trouble. F: features."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from models.training.examples import Examples

MAX_STEPS, ENOUGH = 25, 1e-4

# Weights [F] -> the loss, and a function that gives its gradient [F] and Hessian [F, F].
Loss = Callable[[Tensor], tuple[Tensor, Callable[[], tuple[Tensor, Tensor]]]]


def softmax_weights(examples: Sequence[Examples], prior: Tensor, strength: float) -> Tensor:
    """The weights under which the hits are likeliest among each user's candidates.

    `strength` pulls towards the `prior`, in users' worth of examples.
    """
    batches = [each for each in map(Examples.with_a_hit, examples) if len(each.mask)]

    def loss(weights: Tensor) -> tuple[Tensor, Callable[[], tuple[Tensor, Tensor]]]:
        logs = [(b.features @ weights).masked_fill(~b.mask, -1e9).log_softmax(1) for b in batches]

        def slopes() -> tuple[Tensor, Tensor]:
            gradient, hessian = torch.zeros_like(weights), torch.zeros(len(prior), len(prior))
            for batch, chances in zip(batches, map(torch.exp, logs), strict=True):
                centred = (batch.features - chances[:, None] @ batch.features).flatten(0, 1)
                spread = centred * (chances * batch.labels.sum(1, True)).sqrt().view(-1, 1)
                gradient -= batch.labels.flatten() @ centred
                hessian += spread.T @ spread
            return gradient, hessian

        return -torch.stack(
            [(b.labels * each).sum() for b, each in zip(batches, logs, strict=True)]
        ).sum(), slopes

    return _minimised(loss, prior, strength) if batches else prior


def logistic_weights(features: Tensor, labels: Tensor, prior: Tensor, strength: float) -> Tensor:
    """Logistic regression of `labels` [N] on `features` [N, F]."""

    def loss(weights: Tensor) -> tuple[Tensor, Callable[[], tuple[Tensor, Tensor]]]:
        logits = features @ weights
        chances = logits.sigmoid()
        value = F.binary_cross_entropy_with_logits(logits, labels.float(), reduction="sum")
        return value, lambda: (
            (chances - labels.float()) @ features,
            (features.T * (chances * (1 - chances))) @ features,
        )

    return _minimised(loss, prior, strength)


def _minimised(loss: Loss, prior: Tensor, strength: float) -> Tensor:
    weights, (least, slopes) = prior, loss(prior)
    for _ in range(MAX_STEPS):
        gradient, hessian = slopes()
        gradient = gradient + 2 * strength * (weights - prior)
        hessian = hessian.double() + 2 * strength * torch.eye(len(prior))
        step = torch.linalg.solve(hessian, gradient.double()).float()
        if step @ gradient <= ENOUGH * least:
            break
        for share in 0.5 ** torch.arange(12):
            tried = weights - share * step
            value, slopes = loss(tried)
            if (value := value + strength * (tried - prior).square().sum()) < least:
                break
        else:
            break
        weights, least = tried, value
    return weights
