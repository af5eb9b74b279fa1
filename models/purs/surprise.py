"""PURS's term `f(unexp) * factor`, trained on far clicks. B: users, H: clicks, N: items."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.data.histories import SECONDS_PER_DAY, Histories
from models.interests import CLUSTERINGS, HISTORY, SPACE_DIM, item_space, shares_of, unexpectedness
from models.purs.config import PURSConfig

SPACE_USERS, SPACE_EVENTS = 50_000, 400
FIT_USERS, FIT_CLICKS, MIN_FIT_CLICKS = 2000, 20, 20
TRAITS, RIDGE = 4, 2.0
# In spreads of the clicks' distances: x rises from 0.1 to 0.9 within about this much.
EDGE = 0.5


def scaled(distances: Tensor, median: Tensor, spread: Tensor) -> Tensor:
    """Distances as x from 0 to 1, where `x e^-x` rises. It is half way up at the median."""
    return (4 * (distances - median) / (EDGE * spread.clamp(min=1e-3)) - 1.2).sigmoid()


class Surprise(nn.Module):
    """Distances lie in a counted space, which no gradient can stretch to please the loss."""

    vectors: Tensor  # [items, SPACE_DIM]
    scale: Tensor  # the median and the interquartile range of new clicks' distances
    welcome: Tensor  # [TRAITS] what each adds to the share of a user's new clicks that are far

    def __init__(self, config: PURSConfig, item_count: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("vectors", torch.zeros(item_count, SPACE_DIM, dtype=torch.float16))
        self.register_buffer("scale", torch.tensor([1.0, 0.2]))
        self.register_buffer("welcome", torch.zeros(TRAITS))

    @torch.no_grad()
    def count(self, histories: Histories) -> None:
        """Fit on the last days' clicks in a space that lacks them, as tonight's lacks the next."""
        clicks = histories.clicks
        is_late = clicks.times > histories.times.max() - self.config.horizon_days * SECONDS_PER_DAY
        earlier, later = clicks.where(~is_late), clicks.where(is_late & clicks.is_first)
        rows = np.flatnonzero(earlier.lengths * later.lengths)
        rows = np.random.default_rng(0).permutation(rows)[:FIT_USERS]
        items, is_click = self._padded(later.take(rows), FIT_CLICKS)
        if is_click.sum() >= MIN_FIT_CLICKS:
            self._place(earlier)
            own = self._padded(earlier.take(rows), HISTORY)
            found = self.unexp(*own, items)
            low, median, high = found[is_click].quantile(found.new_tensor([0.25, 0.5, 0.75]))
            self.scale.copy_(torch.stack([median, high - low]))
            far_shares, traits = ((found > median) * shares_of(is_click)).sum(1), self._traits(*own)
            gram = traits.T @ traits + RIDGE * torch.eye(TRAITS, device=traits.device)
            self.welcome.copy_(torch.linalg.solve(gram, traits.T @ (far_shares - 0.5)))
        self._place(clicks)

    def _place(self, clicks: Histories) -> None:
        latest = np.argsort(-clicks.last_times * (clicks.lengths > 0), kind="stable")[:SPACE_USERS]
        space = item_space(clicks.take(np.sort(latest)).tail(SPACE_EVENTS), len(self.vectors))
        self.vectors.copy_(F.pad(space, (0, SPACE_DIM - space.shape[1])))

    def _padded(self, clicks: Histories, count: int) -> tuple[Tensor, Tensor]:
        items, mask = (torch.from_numpy(e).to(self.vectors.device) for e in clicks.padded(count))
        return items.long(), mask

    def unexp(self, own: Tensor, mask: Tensor, items: Tensor) -> Tensor:  # -> [B, N]
        centres = CLUSTERINGS[self.config.clusters](self.vectors[own], mask)
        return unexpectedness(self.vectors[items], centres, mask)

    def farness(self, clicks: Histories, items: Tensor) -> Tensor:
        """x [B, N] of `items`; 0 for a user with no click."""
        own, mask = self._padded(clicks, HISTORY)
        return scaled(self.unexp(own, mask, items), *self.scale) * mask.any(dim=1, keepdim=True)

    def _traits(self, own: Tensor, mask: Tensor) -> Tensor:
        """[B, TRAITS]: 1, how alike all clicks are and each to the last, and their log count."""
        vectors = self.vectors[own].float()
        alike = (shares_of(mask)[:, None] @ vectors).norm(dim=-1)[:, 0]
        steps = ((vectors[:, 1:] * vectors[:, :-1]).sum(dim=-1) * shares_of(mask[:, 1:])).sum(dim=1)
        count = mask.sum(dim=1).log1p()
        return torch.stack([torch.ones_like(alike), 4 * alike - 2, 4 * steps - 1, count - 2], dim=1)

    def factor(self, clicks: Histories) -> Tensor:
        """[B, 1] from 0.5 to 1.5, by how readily each user takes far items."""
        lean = self._traits(*self._padded(clicks, HISTORY)) @ self.welcome
        return 1 + lean.clamp(-0.5, 0.5)[:, None] * self.config.factor
