"""Training and scoring of a click network. B: blocks, S: targets, C: candidates."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import ClickEstimator, Query, Reader, Scorer
from models.ctr.batches import CLICK, Batch, Batcher, Past, PastReader, cut_blocks
from models.ctr.config import CTRConfig
from models.data.histories import Histories, padded_ranges
from models.device import to_device
from models.errors import ModelError
from models.sequence_network import SequenceNetwork

OUTPUTS = 2
PAIRS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 20}
USERS_AT_ONCE = {"cpu": 128, "cuda": 1024}


class CTRNetwork(SequenceNetwork, ClickEstimator):
    """A network with two outputs: a utility, and the log-odds of an interaction without a click.

    Trained against unseen items, the utility learns both what a user interacts with and what they
    like. Lists go by the utility, and the chance of a click by the difference of the two.
    """

    config: CTRConfig
    shared_negatives = 0  # for a network whose loss can use them

    @abstractmethod
    def read(self, past: Past) -> Any:
        """Encode each user's past once, however many candidates follow."""

    @abstractmethod
    def logits(self, state: Any, candidates: Tensor) -> Tensor:
        """The utility and the log-odds of a non-click: [B, S, C] -> [B, S, C, 2]."""

    def batches(self, histories: Histories, exclude_seen: bool) -> Batcher:
        if not self.config.negatives and histories.clicked.all():
            raise ModelError(
                f"Every event is a click, so {type(self).__name__} has nothing to tell them from.\n"
                "Set its negatives above 0."
            )
        return Batcher(
            self.config, len(self.items), histories, exclude_seen, self.trend, self.shared_negatives
        )

    def loss(self, batch: Batch) -> Tensor:
        return self.label_loss(batch, self.logits(self.read(batch.past), batch.candidates))

    def label_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        clicked = (batch.labels == CLICK).float()
        click_logit = self._click_logit(logits)[..., 0]
        liking = F.binary_cross_entropy_with_logits(click_logit, clicked, reduction="none")
        # Out of the target and the unseen items, which did the user interact with?
        utility, non_click = logits.unbind(-1)
        either = torch.where(batch.has_non_clicks, torch.logaddexp(utility, non_click), utility)
        choice = -either.masked_fill(batch.excluded, -torch.inf).log_softmax(dim=-1)[..., 0]
        return ((liking * batch.has_non_clicks + choice) * batch.weights).sum()

    def _click_logit(self, logits: Tensor) -> Tensor:
        return logits[..., 0] - logits[..., 1] if self.config.negatives else logits[..., 0]

    def can_score(self, histories: Histories) -> np.ndarray:
        return histories.lengths > 0

    def states(self, histories: Histories) -> Iterator[tuple[slice, Any]]:
        """The state after each whole history, a few rows at a time."""
        read_past, step = PastReader(self.config, histories), USERS_AT_ONCE[self.device.type]
        for start in range(0, len(histories), step):
            rows = np.arange(start, min(start + step, len(histories)))
            yield slice(start, start + len(rows)), self.final_state(read_past, rows)

    def final_state(self, read_past: PastReader, rows: np.ndarray) -> Any:
        ends = read_past.histories.offsets[rows + 1]
        return self.read(to_device(read_past(rows, ends, ends[:, None]), self.device))

    def scorer(self) -> Scorer:
        return lambda histories, items: self._scores(self.states(histories), items)

    def reader(self) -> Reader:
        return lambda own: Query(self, own, partial(self._scores, list(self.states(own))))

    def _scores(self, states: Iterable[tuple[slice, Any]], candidates: Tensor | None) -> Tensor:
        pairs, scores = PAIRS_AT_ONCE[self.device.type], []
        for rows, state in states:
            if candidates is None:
                every_item = torch.arange(len(self.items), device=self.device)
                some = every_item.expand(rows.stop - rows.start, 1, -1)
            else:
                some = candidates[rows, None]
            parts = some.split(max(pairs // len(some), 1), dim=-1)
            scores.append(torch.cat([self.logits(state, p)[:, 0, :, 0] for p in parts], dim=1))
        return self.with_trend(torch.cat(scores), candidates)

    def click_logits(self, histories: Histories, first: np.ndarray, frozen: bool) -> np.ndarray:
        size, device = self.config.block, self.device
        read_past, blocks = PastReader(self.config, histories), cut_blocks(histories, first, size)
        logits, step = [], PAIRS_AT_ONCE[device.type] // size + 1
        for start in range(0, len(blocks.rows), step):
            rows, starts, lengths = (part[start : start + step] for part in blocks)
            targets, mask = padded_ranges(starts, lengths, size)
            if frozen:
                starts = histories.offsets[rows] + first[rows]
            ends = np.broadcast_to(starts[:, None], targets.shape) if frozen else targets
            state = self.read(to_device(read_past(rows, starts, ends), device))
            items = torch.from_numpy(histories.items[targets, None]).long().to(device)
            logits.append(self._click_logit(self.logits(state, items))[..., 0].cpu().numpy()[mask])
        return np.concatenate(logits)
