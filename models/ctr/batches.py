"""Histories cut into blocks of targets that share what came before the block.

B: blocks, S: targets in a block, H: events before the block, K: events before a target,
R: the span of events that holds those of all its targets, and ends in padding.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.base import Epoch
from models.ctr.config import CTRConfig
from models.data.histories import Histories, offsets_of, padded_ranges, ranges
from models.data.next_days import NextDays
from models.data.thinning import Thinning, drawn
from models.data.vocabulary import UNKNOWN
from models.trend import Trend

PADDING, NON_CLICK, CLICK = 0, 1, 2
NEGATIVES_A_PERIOD = 1 << 13  # drawn each epoch, for the batches to draw from


class Past(NamedTuple):
    """All that a network knows of a history. It reads the span only through `recent`."""

    users: Tensor  # [B]
    items: Tensor  # [B, H] the events before the block
    labels: Tensor  # [B, H]
    liked: Tensor  # [B, H] the clicks before the block
    is_liked: Tensor  # [B, H]
    marks: Tensor  # [B, H, MARKS]
    span_items: Tensor  # [B, R]
    span_labels: Tensor  # [B, R]
    span_marks: Tensor  # [B, R, MARKS]
    recent: Tensor  # [B, S, K] the events before each target, as positions in the span

    def by_target(self, span: Tensor) -> Tensor:  # [B, R, ...] -> [B, S, K, ...]
        starts = torch.arange(len(span), device=span.device) * span.shape[1]
        at = self.recent + starts[:, None, None]
        return span.flatten(0, 1).index_select(0, at.flatten()).unflatten(0, at.shape)

    def summed(self, span: Tensor, weights: Tensor) -> Tensor:
        """[B, R, D], [B, S, K] -> [B, S, D]: far cheaper than a sum over `by_target`."""
        spread = weights.new_zeros(*weights.shape[:2], span.shape[1])
        return spread.scatter_add_(2, self.recent, weights) @ span


class Shared(NamedTuple):
    """Negatives that all of a batch's targets share."""

    items: Tensor  # [M]
    log_draws: Tensor  # [M] how often each is drawn, on the mean
    excluded: Tensor  # [B, M]
    periods: Tensor | None  # [B, S] the targets', in the trend


class Batch(NamedTuple):
    past: Past
    candidates: Tensor  # [B, S, 1 + negatives] the target, then sampled items
    labels: Tensor  # [B, S] PADDING where the block has ended
    weights: Tensor  # [B, S] 0 there
    excluded: Tensor  # [B, S, 1 + negatives] sampled items that the user has interacted with
    has_non_clicks: Tensor  # [] whether the log has any
    shared: Shared | None = None


class Blocks(NamedTuple):
    rows: np.ndarray
    starts: np.ndarray  # the first target's event
    lengths: np.ndarray

    def take(self, some: np.ndarray) -> "Blocks":
        return Blocks(self.rows[some], self.starts[some], self.lengths[some])


def cut_blocks(histories: Histories, first: np.ndarray, size: int) -> Blocks:
    """Cover each row from its position `first` on; a negative position shortens the first block."""
    counts = -(-(histories.lengths - first) // size)
    rows = np.repeat(np.arange(len(histories)), counts)
    positions = first[rows] + ranges(np.zeros_like(counts), counts) * size
    stops = np.minimum(positions + size, histories.lengths[rows])
    positions = positions.clip(min=0)
    return Blocks(rows, histories.offsets[rows] + positions, stops - positions)


class PastReader:
    def __init__(self, config: CTRConfig, histories: Histories) -> None:
        self.config = config
        self.histories = histories
        self.clicks_before = offsets_of(histories.clicked)
        # The extra entry lets padding be read from a log that has no click.
        self.liked = np.append(histories.items[histories.clicked], np.int32(0))

    def labels(self, events: np.ndarray, mask: np.ndarray) -> Tensor:
        return torch.from_numpy(np.where(self.histories.clicked[events], CLICK, NON_CLICK) * mask)

    def __call__(self, rows: np.ndarray, block_starts: np.ndarray, targets: np.ndarray) -> Past:
        """The past of the events `block_starts` [B] and `targets` [B, S], which it ends before."""
        histories = self.histories
        origins = histories.offsets[rows]
        length = np.clip((block_starts - origins).max(), 1, self.config.max_length)
        events, mask = _last(origins, block_starts, length)
        before = self.clicks_before
        clicks, is_liked = _last(before[origins], before[block_starts], length)
        recent, is_recent = _last(origins[:, None], targets, self.config.recent)
        stops = np.maximum(targets.max(axis=1), origins)
        starts = np.where(is_recent, recent, stops[:, None, None]).min(axis=(1, 2))
        span, in_span = padded_ranges(starts, stops - starts, (stops - starts).max() + 1)
        return Past(
            torch.from_numpy(histories.users[rows]).long(),
            _items(histories.items[events], mask),
            self.labels(events, mask),
            _items(self.liked[clicks], is_liked),
            torch.from_numpy(is_liked),
            torch.from_numpy(histories.marks[events] * mask[..., None]).float(),
            _items(histories.items[span], in_span),
            self.labels(span, in_span),
            torch.from_numpy(histories.marks[span] * in_span[..., None]).float(),
            torch.from_numpy(
                np.where(is_recent, recent - starts[:, None, None], span.shape[1] - 1)
            ),
        )


def _last(origins: np.ndarray, stops: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    lengths = (stops - origins).clip(0, count)
    return padded_ranges(stops - lengths, lengths, count)


def _items(items: np.ndarray, mask: np.ndarray) -> Tensor:
    return torch.from_numpy(np.where(mask, items, UNKNOWN)).long()


class Batcher:
    def __init__(
        self,
        config: CTRConfig,
        item_count: int,
        histories: Histories,
        exclude_seen: bool,
        trend: Trend | None,
        shared_negatives: int,
    ) -> None:
        self.config, self.trend, self.shared_negatives = config, trend, shared_negatives
        proposal = np.sqrt(np.bincount(histories.items, histories.clicked, item_count) + 1.0)
        self.proposal = proposal / proposal.sum()
        self.cumulative_proposal = np.cumsum(self.proposal)[:-1]
        self.next_days = None
        if config.next_days_share:
            wanted = histories.uncached().is_first | (not exclude_seen)
            self.next_days = NextDays(histories, wanted, config.horizon_days)
        # Where lists may repeat items, a user's own must be able to lose to the target.
        self.spare_seen = exclude_seen or not self.next_days
        self.item_count = item_count
        self.histories = histories
        self.read_past = PastReader(config, histories)
        self.weights = histories.target_weights(config.recency_days) / config.batch_events
        half_life = config.recency_days if config.thinning else None
        self.thinning = Thinning.of(histories, half_life, self.next_days)
        self.has_non_clicks = torch.tensor(not histories.clicked.all())

    def __call__(self, rng: np.random.Generator) -> Epoch:
        size = self.config.block
        # The cuts move every epoch, so that each target is sometimes first in its block.
        blocks = cut_blocks(self.histories, -rng.integers(0, size, len(self.histories)), size)
        blocks = blocks.take(drawn(self._chances(blocks), rng))
        order = rng.permutation(len(blocks.rows))
        if self.next_days:  # blocks with a short past go together, and need little padding
            past = (blocks.starts - self.histories.offsets[blocks.rows]).clip(
                max=self.config.max_length
            )
            order = order[np.argsort(-(-past[order] // 8), kind="stable")]
        order = order[np.argsort(blocks.lengths[order], kind="stable")]
        number = np.cumsum(blocks.lengths[order]) // self.config.batch_events
        groups = np.split(order, np.flatnonzero(np.diff(number)) + 1)
        shuffled = rng.permutation(len(groups))
        trending = self.trend.draw(NEGATIVES_A_PERIOD, rng) if self.trend else None
        return len(groups), (self._batch(blocks.take(groups[n]), trending, rng) for n in shuffled)

    def _chances(self, blocks: Blocks) -> np.ndarray:
        return self.thinning.ahead[blocks.starts + blocks.lengths - 1]

    def _batch(
        self, blocks: Blocks, trending: np.ndarray | None, rng: np.random.Generator
    ) -> Batch:
        histories, rows = self.histories, blocks.rows[:, None]
        following, mask = padded_ranges(blocks.starts, blocks.lengths, blocks.lengths.max())
        targets = following
        if self.next_days:
            has_past = following > histories.offsets[rows]
            later = self.next_days.draw(following - 1, following, self.config.next_days_share, rng)
            targets = np.where(has_past, later, following)
        shape = (*targets.shape, 1 + self.config.negatives)
        if self.trend and trending is not None:
            # Drawing negatives by the offset has the effect of adding it to every logit.
            periods = self.trend.periods(histories.times[targets])[..., None]
            candidates = trending[periods, rng.integers(0, NEGATIVES_A_PERIOD, shape)]
        else:
            candidates = rng.integers(0, self.item_count, shape)
        candidates[..., 0] = histories.items[targets]
        excluded = (
            histories.has(rows[..., None], candidates)
            if self.spare_seen
            else candidates == candidates[..., :1]
        )
        excluded[..., 0] = False
        past = self.read_past(blocks.rows, blocks.starts, following)
        if share := self.config.user_dropout:
            past.users[torch.from_numpy(rng.random(len(rows)) < share)] = UNKNOWN
        return Batch(
            past,
            torch.from_numpy(candidates),
            self.read_past.labels(targets, mask),
            torch.from_numpy(self.weights[targets] * mask / self._chances(blocks)[:, None]),
            torch.from_numpy(excluded),
            self.has_non_clicks,
            self._shared(rows, targets, rng) if self.shared_negatives else None,
        )

    def _shared(self, rows: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Shared:
        draws, histories = self.shared_negatives, self.histories
        items = np.searchsorted(self.cumulative_proposal, (np.arange(draws) + rng.random()) / draws)
        return Shared(
            torch.from_numpy(items),
            torch.from_numpy(np.log(draws * self.proposal[items])).float(),
            torch.from_numpy(
                histories.has(rows, items) if self.spare_seen else np.zeros((1, draws), bool)
            ),
            torch.from_numpy(self.trend.periods(histories.times[targets])) if self.trend else None,
        )
