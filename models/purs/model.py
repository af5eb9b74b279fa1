"""PURS (Li, Que, Jiang, Hu and Tuzhilin, RecSys 2020). B: blocks, S: targets, C: candidates."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import Embedding
from models.ctr.batches import CLICK, PADDING, Batch, Past, PastReader, Shared
from models.ctr.network import OUTPUTS, CTRNetwork
from models.ctr.parts import Head, Labeller, LocalActivation, as_outputs
from models.data.dataset import Entities
from models.data.histories import Histories
from models.device import to_device
from models.interests import CLUSTERINGS, shares_of, unexpectedness
from models.layers import ITEMS_AT_ONCE, dropout
from models.purs.config import PURSConfig
from models.purs.parts import Embedder, HistoryEncoder
from models.purs.surprise import Surprise, scaled

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gamma": lambda x: x * torch.exp(-x),
    "gaussian": lambda x: torch.exp(-x.square()),
    "identity": lambda x: x,
}
FADE = 0.8
MAX_STATES = 48
LEFT_OUT = -60.0  # a logit; lower ones would send `exp` down its slow path


class UserState(NamedTuple):
    user: Tensor  # [B, D] E_u
    bias: Tensor  # [B, 2] b_u
    context: Tensor  # [B, S, 3D] R_u, E_u and the mean recent event
    recent: Tensor | None  # [B, S, K, D] for the paper's term
    lately: Tensor  # [B, S, D] those events' sum, in which the newest count most
    modes: Tensor  # [B, H, D] likewise
    liked: Tensor  # [B, H]
    is_liked: Tensor  # [B, H]


class PURS(CTRNetwork, Embedding):
    """utility = b_u + b_i + r + f(unexp) * factor

    With `far_clicks` the last term is trained apart, and a list's `discovery` is its weight.
    """

    supports_cold_start = True
    config: PURSConfig

    def __init__(self, config: PURSConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        dim, self.shared_negatives = config.width, config.shared_negatives
        self.embed_user = Embedder(users, dim, config.feature_width)
        self.embed_item = Embedder(items, dim, config.feature_width)
        self.label = Labeller(dim, config.event_marks)
        self.encode_history = HistoryEncoder(dim)
        self.taste = nn.Linear(3 * dim, dim)
        self.click = Head(3 * dim, 2 * dim, dim, OUTPUTS)
        is_apart = config.unexpectedness and config.far_clicks
        self.surprise = Surprise(config, len(items)) if is_apart else None
        self.has_papers_term = config.unexpectedness and not is_apart
        if self.has_papers_term and config.factor:
            self.attend = LocalActivation(dim)
            self.factor = Head(dim, 2 * dim, dim, outputs=1)

    def count(self, histories: Histories) -> None:
        super().count(histories)
        if self.surprise:
            self.surprise.count(histories)

    def embeddings(self) -> Tensor:
        every = torch.arange(len(self.items), device=self.device)
        return torch.cat([self.embed_item(part)[0] for part in every.split(ITEMS_AT_ONCE)])

    def read(self, past: Past) -> UserState:
        user, bias = self.embed_user(past.users)
        user = dropout(user, self.config.dropout, self.training)
        clicks = past.liked if self.has_papers_term else past.liked[:, :0]
        events, liked, span = self.embed_item.vectors(past.items, clicks, past.span_items)
        history = self.encode_history(
            self.label(events, past.labels, past.marks), past.labels != PADDING
        )
        span = self.label(span, past.span_labels, past.span_marks)
        # Padding is on the right, so this counts back from each target.
        back = past.by_target(past.span_labels != PADDING).flip(-1).cumsum(-1).flip(-1)
        weights = F.normalize((back > 0) * FADE**back, dim=-1)
        mean = past.summed(span, torch.full_like(weights, 1 / self.config.recent))
        shared = torch.cat([history, user], dim=-1)[:, None].expand(-1, mean.shape[1], -1)
        context, recent = torch.cat([shared, mean], dim=-1), None
        if self.has_papers_term:
            liked = CLUSTERINGS[self.config.clusters](F.normalize(liked, dim=-1), past.is_liked)
            recent = past.by_target(span)
        lately = past.summed(span, weights)
        return UserState(user, bias, context, recent, lately, liked, past.liked, past.is_liked)

    def final_state(self, read_past: PastReader, rows: np.ndarray) -> UserState:
        """For the coming days, the mean of the states after each of the last days' events."""
        if not self.config.next_days_share:
            return super().final_state(read_past, rows)
        counts = read_past.histories.take(rows).count_latest(self.config.horizon_days)[:, None]
        ends, back = read_past.histories.offsets[rows + 1], np.arange(min(counts.max(), MAX_STATES))
        past = read_past(rows, ends, ends[:, None] - back * (back < counts))
        state = self.read(to_device(past, self.device))
        shares = shares_of(torch.from_numpy(back < counts).to(self.device))[:, None]
        recent = None if state.recent is None else state.recent[:, :1]
        return state._replace(
            context=shares @ state.context, lately=shares @ state.lately, recent=recent
        )

    def _taste(self, state: UserState, context: Tensor) -> Tensor:  # -> [B, S, D]
        taste: Tensor = self.taste(context)
        if weight := self.config.recent_weight:  # items like the last ones then start ahead
            taste = taste + weight * dropout(state.lately, self.config.dropout, self.training)
        return taste

    def logits(self, state: UserState, candidates: Tensor) -> Tensor:
        items, item_bias = self.embed_item(candidates)
        context = dropout(state.context, self.config.dropout, self.training)
        match = self._taste(state, context)[:, :, None] * items
        r = self.click(context, torch.cat([items, match], dim=-1)) + as_outputs(match)
        utility, non_click = (state.bias[:, None, None] + item_bias + r).unbind(-1)
        if self.has_papers_term:
            term = ACTIVATIONS[self.config.activation](self.unexp(state, items))
            utility = utility + (term * self._factor(state, items) if self.config.factor else term)
        return torch.stack([utility, non_click], dim=-1)

    def unexp(self, state: UserState, items: Tensor) -> Tensor:  # [B, S, C, D] -> [B, S, C]
        directions = F.normalize(items, dim=-1).flatten(1, 2)
        return unexpectedness(directions, state.modes, state.is_liked).view(items.shape[:-1])

    def _factor(self, state: UserState, items: Tensor) -> Tensor:
        pooled = self.attend(state.user, state.recent, items)
        return self.factor(state.user[:, None], torch.cat([pooled, items], dim=-1))[..., 0]

    def surprise_of(self, histories: Histories, candidates: Tensor) -> Tensor:
        """[B, C] -> [B, C]: the term on scaled distances; f is about 0 if near, 1 if far."""
        activation = ACTIVATIONS[self.config.activation]
        gain = math.e if self.config.activation == "gamma" else 1
        if self.surprise:
            x = self.surprise.farness(histories.clicks, candidates)
            return gain * activation(x) * self.surprise.factor(histories.clicks)
        unexp = torch.cat(
            [
                self.unexp(state, self.embed_item(candidates[rows, None])[0])[:, 0]
                for rows, state in self.states(histories)
            ]
        )
        # A click loss has taught the paper's `factor` nothing about surprise, so it is left out.
        x = scaled(unexp, unexp.median(dim=1, keepdim=True).values, unexp.std(1, False, True))
        return gain * activation(x)

    def loss(self, batch: Batch) -> Tensor:
        errors = self.embed_user.reconstruction_error(batch.past.users)
        errors = errors + self.embed_item.reconstruction_error(batch.candidates[..., -1])
        state = self.read(batch.past)
        loss = self.label_loss(batch, self.logits(state, batch.candidates))
        if batch.shared is not None:
            loss = loss + self._taste_loss(state, batch, batch.shared)
        return loss + self.config.reconstruction_weight * errors

    def _taste_loss(self, state: UserState, batch: Batch, shared: Shared) -> Tensor:
        """A sampled softmax on the product alone, for which hundreds of negatives cost little."""
        taste = self._taste(state, dropout(state.context, self.config.dropout, self.training))
        targets = batch.candidates[..., 0]
        (own, own_bias), (others, bias) = self.embed_item(targets), self.embed_item(shared.items)
        positive = (taste * own).sum(dim=-1) + own_bias[..., 0]
        offsets = positive.new_zeros(*targets.shape, len(shared.items))
        if self.trend and shared.periods is not None:
            table = self.trend.by_period
            positive = positive + table[shared.periods, targets]
            offsets = F.embedding(shared.periods, table.index_select(1, shared.items))
        excluded = shared.excluded[:, None] | (shared.items == targets[..., None])
        negative = F.linear(taste, others, bias[:, 0] - shared.log_draws)
        rest = negative.add_(offsets.masked_fill_(excluded, LEFT_OUT)).logsumexp(dim=-1)
        return (F.softplus(rest - positive) * batch.weights * (batch.labels == CLICK)).sum()
