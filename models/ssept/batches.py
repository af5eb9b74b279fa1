"""Histories as batches of windows of similar length. B: users, L: positions."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.base import Epoch
from models.data.dataset import Entities
from models.data.histories import Histories, offsets_of, padded_ranges
from models.data.next_days import NextDays
from models.data.thinning import Thinning, drawn
from models.ssept.config import SSEPTConfig
from models.ssept.replacement import Replacer
from models.trend import Trend

GAP_BUCKETS = 32
# Kernels are compiled for each shape, so the count of targets is rounded up to a multiple of this.
TARGET_STEP = 64


class Windows(NamedTuple):
    users: Tensor  # [B]
    items: Tensor  # [B, L]
    gaps: Tensor  # [B, L] time since the event before, in doubling buckets
    lengths: Tensor  # [B]
    marks: Tensor  # [B, L, MARKS]


class Batch(NamedTuple):
    windows: Windows
    positions: Tensor  # [N] those with a target, in the flattened windows
    targets: Tensor  # [N]
    weights: Tensor  # [N]
    negatives: Tensor | None = None  # [M] shared, or [N, M] for binary cross-entropy
    log_inclusion: Tensor | None = None  # [M]
    excluded: Tensor | None = None  # what must not count against a target; its form is the loss's
    periods: Tensor | None = None  # [N] the targets', in the trend
    seen: Tensor | None = None  # [B, L] the windows, in that form

    def left_out(self) -> Tensor | None:
        """`excluded`, with each position's window so far. That is large, so the device makes it."""
        if self.seen is None:
            return self.excluded
        length = self.seen.shape[1]
        own = self.seen.index_select(0, self.positions // length)
        is_past = torch.arange(length, device=own.device) <= (self.positions % length)[:, None]
        so_far = own.where(is_past, own[:, :1])
        return so_far if self.excluded is None else torch.cat([self.excluded, so_far], dim=1)


def padded_lengths(lengths: np.ndarray) -> np.ndarray:
    """Round lengths up by at most a quarter, which leaves few distinct shapes."""
    step = 2 ** np.maximum(np.log2(np.maximum(lengths, 1)).astype(np.int64) - 2, 0)
    return -(-lengths // step) * step


def similar_length_groups(lengths: np.ndarray, limit: int, events: int) -> list[np.ndarray]:
    """Split rows into groups of one padded length and about `events` positions."""
    padded = np.minimum(padded_lengths(lengths), limit)
    groups: list[np.ndarray] = []
    for length in np.unique(padded):
        rows = np.flatnonzero(padded == length)
        groups += np.array_split(rows, min(max(round(len(rows) * length / events), 1), len(rows)))
    return groups


def cut_windows(
    histories: Histories, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray, limit: int
) -> tuple[Windows, np.ndarray, np.ndarray]:
    """The windows, and for each position its event and its mask."""
    events, mask = padded_ranges(starts, lengths, min(padded_lengths(lengths).max(), limit))
    seconds = histories.times[events] - histories.times[events - 1]
    gaps = np.log2(np.maximum(seconds, 0) + 1).clip(max=GAP_BUCKETS - 2).astype(np.int64) + 1
    gaps[events == histories.offsets[rows, None]] = 0
    users, items = _long(histories.users[rows]), _long(histories.items[events])
    marks = torch.from_numpy(histories.marks[events]).float()
    return Windows(users, items, _long(gaps), _long(lengths), marks), events, mask


class Batcher:
    def __init__(
        self,
        config: SSEPTConfig,
        users: Entities,
        items: Entities,
        histories: Histories,
        exclude_seen: bool,
        trend: Trend | None = None,
    ) -> None:
        self.config, self.trend = config, trend
        # Each history ends in a click, so that every earlier event has a next click to predict.
        histories = _through_last_click(histories.uncached())
        histories = histories.take(np.flatnonzero(histories.lengths > 1))
        self.histories = histories.uncached()
        self.next_click = np.append(np.flatnonzero(histories.clicked), 0)[
            np.cumsum(histories.clicked)
        ]
        self.next_days = None
        if config.next_days_share:
            wanted = histories.clicked & (histories.uncached().is_first if exclude_seen else True)
            self.next_days = NextDays(histories, wanted, config.horizon_days)
        self.item_count = len(items)
        self.loss = config.loss_for(len(items))
        self.mask_seen = config.mask_seen and exclude_seen
        self.replace_users = Replacer(users, config.graph_ratio)
        self.replace_items = Replacer(items, config.graph_ratio)
        self.event_weights = histories.target_weights(config.recency_days)
        half_life = config.recency_days if config.thinning else None
        self.thinning = Thinning.of(histories, half_life, self.next_days)
        proposal = np.sqrt(np.bincount(histories.items, histories.clicked, len(items)) + 1.0)
        self.proposal = proposal / proposal.sum()
        self.cumulative_proposal = np.cumsum(self.proposal)
        self.negative_position = np.zeros(len(items), np.int64)

    def __call__(self, rng: np.random.Generator) -> Epoch:
        config, histories = self.config, self.histories
        rows = rng.permutation(len(histories))
        inputs = histories.lengths[rows] - 1
        lengths = np.minimum(inputs, config.max_length)
        last_start = inputs - lengths
        # SSE-PT++: a long history sometimes trains on an earlier window.
        earlier = rng.random(len(rows)) < config.window_probability
        starts = np.where(earlier, rng.integers(0, np.maximum(last_start, 1)), last_start)
        starts += histories.offsets[rows]
        taken = drawn(self.thinning.ahead[starts + lengths], rng)
        rows, starts, lengths = rows[taken], starts[taken], lengths[taken]
        groups = similar_length_groups(lengths, config.max_length, config.batch_events)
        groups = [groups[number] for number in rng.permutation(len(groups))]
        return len(groups), (self._batch(rows[g], starts[g], lengths[g], rng) for g in groups)

    def _batch(
        self, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        config, histories = self.config, self.histories
        windows, events, mask = cut_windows(histories, rows, starts, lengths, config.max_length)
        items = windows.items.numpy()
        count = int(lengths.sum())
        positions = _in_steps(np.flatnonzero(mask))
        latest = events.ravel()[positions]
        following = self.next_click[latest]
        if self.next_days:
            following = self.next_days.draw(latest, following, config.next_days_share, rng)
        of_window = self.thinning.ahead[starts + lengths][positions // items.shape[1]]
        chances = np.minimum(self.thinning.own[following], of_window)
        count = len(taken := drawn((chances / of_window)[:count], rng))
        taken = _in_steps(taken) if count < lengths.sum() else np.arange(len(positions))
        positions, following = positions[taken], following[taken]
        targets = self.replace_items(histories.items[following], config.replace_output, rng)
        # One divisor for all batches, or events in small batches would count for more.
        weights = self.event_weights[following] / chances[taken] / config.batch_events
        weights[count:] = 0
        windows = windows._replace(
            users=_long(self.replace_users(windows.users.numpy(), config.replace_user, rng)),
            items=_long(self.replace_items(items, config.replace_input, rng)),
        )
        batch = Batch(windows, _long(positions), _long(targets), torch.from_numpy(weights))
        if self.trend:
            batch = batch._replace(periods=_long(self.trend.periods(histories.times[following])))
        if self.loss == "bce":
            negatives = rng.integers(0, self.item_count, (len(positions), config.negatives))
            excluded = histories.has(rows[positions // items.shape[1], None], negatives)
            return batch._replace(negatives=_long(negatives), excluded=torch.from_numpy(excluded))
        if self.loss == "softmax":
            return batch._replace(seen=_long(items)) if self.mask_seen else batch
        return self._with_shared_negatives(batch, items, rng)

    def _with_shared_negatives(
        self, batch: Batch, items: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        # Systematic sampling: evenly spaced draws include each item with a known probability.
        draws = self.config.negatives
        points = (np.arange(draws) + rng.random()) / draws
        chosen = np.searchsorted(self.cumulative_proposal[:-1], points, side="right")
        log_inclusion = np.log(np.minimum(self.proposal[chosen] * draws, 1))
        first = np.diff(chosen, prepend=-1) > 0
        log_inclusion[~first] = 1e4  # an item drawn twice counts once
        self.negative_position[chosen[first]] = np.flatnonzero(first) + 1
        excluded = self.negative_position[batch.targets.numpy(), None]
        if self.mask_seen:
            batch = batch._replace(seen=_long(self.negative_position[items]))
        self.negative_position[chosen] = 0
        return batch._replace(
            negatives=_long(np.concatenate([[0], chosen])),
            log_inclusion=torch.from_numpy(np.concatenate([[0], log_inclusion])).float(),
            excluded=_long(excluded),
        )


def _through_last_click(histories: Histories) -> Histories:
    clicks_before = offsets_of(histories.clicked)
    return histories.where(
        clicks_before[:-1] < clicks_before[histories.offsets[1:]][histories.rows]
    )


def _in_steps(values: np.ndarray) -> np.ndarray:
    return np.resize(values, -(-len(values) // TARGET_STEP) * TARGET_STEP)


def _long(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).long()
