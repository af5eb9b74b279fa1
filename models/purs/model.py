"""PURS (Li, Que, Jiang, Hu and Tuzhilin, RecSys 2020). B: blocks, S: targets, C: candidates."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import ClickEstimator, Network, Scorer
from models.data.dataset import Entities
from models.data.histories import Histories, padded_ranges
from models.errors import ModelError
from models.interests import modes, unexpectedness
from models.layers import dropout
from models.purs.batches import CLICK, PADDING, Batch, Batcher, Past, PastReader, cut_blocks
from models.purs.config import PURSConfig
from models.purs.parts import Embedder, Head, HistoryEncoder, LocalActivation
from models.training.device import to_device

PAIRS_AT_ONCE = {"cpu": 1 << 14, "cuda": 1 << 20}


class UserState(NamedTuple):
    """What is worked out once for a user, however many candidates follow."""

    user: Tensor  # [B, D] E_u
    bias: Tensor  # [B] b_u
    context: Tensor  # [B, S, 3D] R_u, E_u and the mean recent event
    recent: Tensor  # [B, S, K, D]
    modes: Tensor  # [B, H, D]
    is_liked: Tensor  # [B, H]


class PURS(Network[PURSConfig], ClickEstimator):
    """utility = b_u + b_i + r + f(unexp) * factor.

    Trained against unseen items, the utility learns both whether a user meets an item and whether
    they like it. A second output, the log-odds of meeting and not clicking it, tells the two
    apart: lists go by the utility, and the chance of a click on a met item by the difference.
    """

    stopping_metrics = ("ndcg_at_10", "auc")

    def __init__(self, config: PURSConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        width = config.width
        self.embed_user = Embedder(users, width)
        self.embed_item = Embedder(items, width)
        # An event is its item's vector, scaled and shifted by its label. Row 0 is the padding.
        self.label_scale = nn.Parameter(torch.tensor([[0.0], [0.5], [1.0]]).repeat(1, width))
        self.label_shift = nn.Parameter(torch.randn(3, width) * 0.1)
        self.encode_history = HistoryEncoder(width)
        self.taste = nn.Linear(3 * width, width)
        self.click = Head(3 * width, 2 * width, width, outputs=2)
        self.activation = LocalActivation(width)
        self.factor = Head(width, 2 * width, width, outputs=1)

    def _events(self, items: Tensor, labels: Tensor) -> Tensor:
        scale, shift = F.embedding(labels, self.label_scale), F.embedding(labels, self.label_shift)
        vectors: Tensor = self.embed_item(items)[0] * scale + shift
        return vectors * (labels != PADDING)[..., None]

    def read(self, past: Past) -> UserState:
        user, bias = self.embed_user(past.users)
        user = dropout(user, self.config.dropout, self.training)
        history = self.encode_history(self._events(past.items, past.labels), past.labels != PADDING)
        recent = self._events(past.recent_items, past.recent_labels)
        shared = torch.cat([history, user], dim=-1)[:, None].expand(-1, recent.shape[1], -1)
        context = torch.cat([shared, recent.mean(dim=2)], dim=-1)
        # On the unit sphere distances stay within 2, where f is not yet flat.
        liked = F.normalize(self.embed_item(past.liked)[0], dim=-1)
        return UserState(user, bias, context, recent, modes(liked, past.is_liked), past.is_liked)

    def utility(self, state: UserState, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """The utility and the log-odds of a non-click, both [B, S, C] like `candidates`."""
        items, item_bias = self.embed_item(candidates)
        context = dropout(state.context, self.config.dropout, self.training)
        match = self.taste(context)[:, :, None] * items
        r, non_click = self.click(context, torch.cat([items, match], dim=-1)).unbind(-1)
        directions = F.normalize(items, dim=-1).flatten(1, 2)
        unexp = unexpectedness(directions, state.modes, state.is_liked).view(candidates.shape)
        pooled = self.activation(state.user, state.recent, items)
        factor = self.factor(state.user[:, None], torch.cat([pooled, items], dim=-1))[..., 0]
        biases = state.bias[:, None, None] + item_bias
        return biases + r + unexp * torch.exp(-unexp) * factor, non_click

    def batches(self, histories: Histories, exclude_seen: bool) -> Batcher:
        if not self.config.negatives and histories.clicked.all():
            raise ModelError(
                "Every event is a click, so PURS has nothing to tell them from.\n"
                "Set models.purs.negatives above 0."
            )
        return Batcher(self.config, len(self.items), histories)

    def loss(self, batch: Batch) -> Tensor:
        utility, non_click = self.utility(self.read(batch.past), batch.candidates)
        clicked = (batch.labels == CLICK).float()
        liking = F.binary_cross_entropy_with_logits(
            self._click_logit(utility, non_click)[..., 0], clicked, reduction="none"
        )
        # Out of the target and the unseen items, which did the user meet?
        met = torch.where(batch.has_non_clicks, torch.logaddexp(utility, non_click), utility)
        meeting = -met.masked_fill(batch.barred, -torch.inf).log_softmax(dim=-1)[..., 0]
        losses = (liking * batch.has_non_clicks + meeting) * (batch.labels != PADDING)
        errors = self.embed_user.reconstruction_error(batch.past.users)
        errors = errors + self.embed_item.reconstruction_error(batch.candidates[..., -1])
        return losses.sum() / self.config.batch_events + self.config.reconstruction_weight * errors

    def _click_logit(self, utility: Tensor, non_click: Tensor) -> Tensor:
        return utility - non_click if self.config.negatives else utility

    def can_score(self, histories: Histories) -> np.ndarray:
        return histories.lengths > 0

    def scorer(self) -> Scorer:
        device = self.device
        every_item = torch.arange(len(self.items), device=device)

        def score(histories: Histories, candidates: Tensor | None) -> Tensor:
            ends = histories.offsets[1:]
            past = PastReader(self.config, histories)(np.arange(len(ends)), ends, ends[:, None])
            state = self.read(to_device(past, device))
            if candidates is None:
                candidates = every_item.expand(len(ends), -1)
            parts = candidates[:, None].split(max(PAIRS_AT_ONCE[device.type] // len(ends), 1), -1)
            return torch.cat([self.utility(state, part)[0][:, 0] for part in parts], dim=1)

        return score

    def click_logits(self, histories: Histories, first: np.ndarray, frozen: bool) -> np.ndarray:
        size, device = self.config.block, self.device
        read_past, blocks = PastReader(self.config, histories), cut_blocks(histories, first, size)
        logits, step = [], PAIRS_AT_ONCE[device.type] // size + 1
        for start in range(0, len(blocks.rows), step):
            rows, starts, lengths = (part[start : start + step] for part in blocks)
            targets, real = padded_ranges(starts, lengths, size)
            if frozen:
                starts = histories.offsets[rows] + first[rows]
            ends = np.broadcast_to(starts[:, None], targets.shape) if frozen else targets
            state = self.read(to_device(read_past(rows, starts, ends), device))
            items = torch.from_numpy(histories.items[targets, None]).long().to(device)
            logits.append(
                self._click_logit(*self.utility(state, items))[..., 0].cpu().numpy()[real]
            )
        return np.concatenate(logits)
