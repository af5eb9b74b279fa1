"""SSE-PT (Wu, Li, Hsieh and Sharpnack, RecSys 2020). B: users, L: positions, N: targets."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.base import Embedding, Explainer, InnerProduct
from models.data.dataset import Entities
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.device import to_device
from models.interests import shares_of
from models.layers import ITEMS_AT_ONCE, FeatureRows, Marker, dropout, table
from models.sequence_network import SequenceNetwork
from models.ssept.batches import (
    GAP_BUCKETS,
    Batch,
    Batcher,
    Windows,
    cut_windows,
    similar_length_groups,
)
from models.ssept.config import SSEPTConfig
from models.ssept.losses import Offsets, bce_loss, sampled_softmax_loss, softmax_loss
from models.ssept.network import Transformer

INITIAL_STD = 0.02
# Inputs start large enough not to be drowned by the first block, while scores start near zero.
INPUT_SCALE = 8
SCORING_EVENTS = {"cpu": 4096, "cuda": 1 << 17}


class SSEPT(SequenceNetwork, Embedding, InnerProduct):
    """Reads a user's last `max_length` events. A user new since training gets the mean user."""

    cpu_bfloat16 = supports_cold_start = True
    config: SSEPTConfig
    has_learned: Tensor

    def __init__(self, config: SSEPTConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        dim = config.item_width + config.user_width
        self.loss_kind = config.loss_for(len(items))
        self.item_table = table(
            len(items), config.item_width, INITIAL_STD, all_rows_used=self.loss_kind == "softmax"
        )
        self.user_table = table(len(users), config.user_width, INITIAL_STD)
        self.positions = table(config.max_length, dim, INITIAL_STD)
        self.gaps = table(GAP_BUCKETS, dim, INITIAL_STD) if config.time_gaps else None
        self.marker = Marker(config.item_width) if config.event_marks else None
        self.features = FeatureRows(items.features)
        self.feature_weights = (
            nn.Parameter(torch.zeros(self.features.dim, config.item_width))
            if config.item_features and self.features.dim
            else None
        )
        self.transformer = Transformer(config)
        self.register_buffer("has_learned", torch.zeros(()))

    def item_vectors(self, items: Tensor) -> Tensor:
        vectors: Tensor = self.item_table(items)
        if self.feature_weights is None:
            return vectors
        return vectors + self.features.embedded(items, self.feature_weights)

    def embeddings(self) -> Tensor:
        if self.feature_weights is None:
            return self.item_table.weight
        items = torch.arange(len(self.items), device=self.feature_weights.device)
        return torch.cat([self.item_vectors(part) for part in items.split(ITEMS_AT_ONCE)])

    def encode(self, windows: Windows, users: Tensor, last_only: bool = False) -> Tensor:
        """The state after each position [B, L, D], or after the last [B, 1, D]."""
        only = windows.lengths - 1 if last_only else None
        return self.transformer(self._inputs(windows, users), only)

    def _inputs(self, windows: Windows, users: Tensor) -> Tensor:
        length, limit = windows.items.shape[1], self.config.max_length
        items = self.item_vectors(windows.items)
        if self.marker is not None:
            items = self.marker(items, windows.marks)
        inputs = torch.cat([items, users[:, None].expand(-1, length, -1)], dim=-1)
        # Positions count back from the newest event, whatever the history's length.
        steps = torch.arange(length, device=users.device) + (limit - windows.lengths[:, None])
        inputs = inputs + self.positions(steps.clamp(max=limit - 1))
        if self.gaps is not None:
            inputs = inputs + self.gaps(windows.gaps)
        return dropout(inputs * INPUT_SCALE, self.config.input_dropout, self.training)

    def batches(self, histories: Histories, exclude_seen: bool) -> Batcher:
        read = self._read(histories)
        batcher = Batcher(self.config, self.users, self.items, read, exclude_seen, self.trend)
        self.has_learned.fill_(len(batcher.histories) > 0)
        return batcher

    def _read(self, histories: Histories) -> Histories:
        return histories if self.config.event_marks else histories.clicks

    def loss(self, batch: Batch) -> Tensor:
        users = self.user_table(batch.windows.users)
        states = self.encode(batch.windows, users).flatten(0, 1).index_select(0, batch.positions)
        # The user half of a score is the same for every item, so a softmax has no use for it.
        wanted, own = states.split([self.config.item_width, self.config.user_width], dim=1)
        offsets, excluded = None, batch.left_out()
        if self.trend and batch.periods is not None:
            offsets = Offsets(self.trend.by_period, batch.periods)
        if self.loss_kind == "softmax":
            items = self.embeddings()
            return softmax_loss(wanted, items, batch.targets, batch.weights, excluded, offsets)
        assert batch.negatives is not None
        assert excluded is not None
        positives, negatives = self.item_vectors(batch.targets), self.item_vectors(batch.negatives)
        if batch.log_inclusion is not None:
            shared = offsets and offsets._replace(table=offsets.table[:, batch.negatives])
            return sampled_softmax_loss(
                wanted,
                positives,
                negatives,
                batch.log_inclusion,
                excluded,
                batch.weights,
                shared,
                offsets.table[offsets.rows, batch.targets] if offsets else 0,
            )
        # Plain indexing would sum its gradient in an order that differs from run to run.
        owners = users.index_select(0, batch.positions // batch.windows.items.shape[1])
        user_half = (own * owners).sum(dim=1)
        positive = (wanted * positives).sum(dim=1) + user_half
        negative = (wanted[:, None] * negatives).sum(dim=2) + user_half[:, None]
        if offsets:
            positive = positive + offsets.table[offsets.rows, batch.targets]
            negative = negative + offsets.table[offsets.rows[:, None], batch.negatives]
        return bce_loss(positive, negative, ~excluded, batch.weights)

    def can_score(self, histories: Histories) -> np.ndarray:
        """No row, if no user had a second click to learn from: the weights are still random."""
        return (self._read(histories).lengths > 0) & bool(self.has_learned)

    def keys(self) -> Tensor:
        trend = self.with_trend(self.item_table.weight.new_zeros(len(self.items)), None)
        return torch.cat([self.embeddings(), trend[:, None]], dim=1)

    def queries(self, histories: Histories) -> Tensor:
        wanted = self._wanted_next(self._read(histories), self.user_table.weight.mean(dim=0))
        return F.pad(wanted, (0, 1), value=1)

    def _wanted_next(self, histories: Histories, mean_user: Tensor) -> Tensor:
        limit, dim, device = self.config.max_length, self.config.item_width, mean_user.device
        lengths = np.minimum(histories.lengths, limit)
        starts = histories.offsets[1:] - lengths
        latest = histories.count_latest(self.config.horizon_days)
        wanted = mean_user.new_empty(len(histories), dim)
        for rows in similar_length_groups(lengths, limit, SCORING_EVENTS[device.type]):
            windows, events, mask = cut_windows(histories, rows, starts[rows], lengths[rows], limit)
            windows = to_device(windows, device)
            users = self._user_vectors(windows.users, mean_user)
            if not self.config.next_days_share:
                wanted[rows] = self.encode(windows, users, last_only=True)[:, 0, :dim]
                continue
            # Each of the last days' events predicts the days to come, and their order says little.
            is_late = mask & (events >= (histories.offsets[1:][rows] - latest[rows])[:, None])
            shares = shares_of(torch.from_numpy(is_late).to(device))
            wanted[rows] = (shares[..., None] * self.encode(windows, users)[..., :dim]).sum(dim=1)
        return wanted

    def _user_vectors(self, users: Tensor, mean_user: Tensor) -> Tensor:
        known = (users != UNKNOWN)[:, None]
        return torch.where(known, self.user_table(users.clamp(min=0)), mean_user)

    def explainer(self) -> Explainer:
        vectors = self.embeddings()
        return partial(self._influences, vectors - vectors.mean(dim=0))

    def _influences(self, vectors: Tensor, clicks: Histories, items: Tensor) -> Tensor:
        """Each click's own term in the item's score, less its term in the mean item's."""
        limit, rows = self.config.max_length, np.arange(len(clicks))
        lengths = np.minimum(clicks.lengths, limit)
        windows = cut_windows(clicks, rows, clicks.offsets[1:] - lengths, lengths, limit)[0]
        windows = to_device(windows, self.device)
        users = self._user_vectors(windows.users, self.user_table.weight.mean(dim=0))
        terms = self.transformer.terms(self._inputs(windows, users), windows.lengths - 1)
        found = vectors[items] @ terms[..., : self.config.item_width].mT
        # A history that is longer than the window has its oldest clicks left out.
        left_out = torch.from_numpy(clicks.lengths - lengths)
        positions = torch.arange(clicks.lengths.max()) - left_out[:, None]
        inside = positions.clamp(0, found.shape[2] - 1)
        picked = found.cpu().gather(2, inside[:, None].expand(-1, items.shape[1], -1))
        return picked * (positions >= 0)[:, None]
