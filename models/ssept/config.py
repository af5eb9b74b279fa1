import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from models.config import (
    LARGE_CATALOGUE,
    NEXT_EVENT,
    DataSize,
    DropoutRate,
    Probability,
    Range,
    SearchSpace,
    SequenceConfig,
    budget_scale,
)

FULL_SOFTMAX_MAX_ITEMS = 8_000
WELL_KNOWN_ITEM = 200  # mean clicks an item
SECONDS_A_TARGET, SECONDS_A_LOGIT = 20e-6, 7e-9  # on a core of 2.6 GHz, in float32
SMALL_SECONDS_A_TARGET = 10e-6
WIDE, WIDE_MAX_ITEMS = 128, 30_000

# Short histories say little each, and are soon learned by heart.
_SHORT_HISTORIES: dict[str, Any] = {
    "blocks": 1,
    "max_length": 50,
    "dropout": 0.2,
    "input_dropout": 0.5,
    "replace_output": 0.1,
    "averaging": 0.3,
}
# On a large catalogue, and a budget of under three epochs, a small network learns more.
_SMALL = {"blocks": 1, "max_length": 50, "negatives": 512}
_NO_SSE = {"replace_user": 0, "replace_input": 0, "replace_output": 0}
_NO_EXTRAS: dict[str, Any] = NEXT_EVENT | {
    "window_probability": 0,
    "distance_bias": False,
    "item_features": False,
    "time_gaps": False,
}
_PAPER = _NO_EXTRAS | {
    "item_width": 50,
    "user_width": 50,
    "blocks": 2,
    "heads": 1,
    "max_length": 200,
    "dropout": 0.2,
    "input_dropout": 0.2,
    "loss": "bce",
    "negatives": 1,
    "replace_user": 0.92,
    "replace_input": 0.1,
    "replace_output": 0.1,
    "learning_rate": 0.001,
    "batch_events": 128 * 100,  # 128 users, whose ML-1M windows hold about 100 events each
    "weight_decay": 0,
    "averaging": 0,
    "epochs": 200,
    "patience": 20,
}


class SSEPTConfig(SequenceConfig):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": _PAPER,
        "sasrec": _NO_EXTRAS | _NO_SSE | {"user_width": 0},
        "long_tail": {"item_width": 64, "dropout": 0.3, "input_dropout": 0.4},
        "quick": {
            "blocks": 1,
            "heads": 1,
            "item_width": 64,
            "dropout": 0,
            "input_dropout": 0.1,
            "learning_rate": 0.006,
            "weight_decay": 0,
            "epochs": 8,
        },
    }

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": Range(0.001, 0.01, log=True),
        "weight_decay": Range(0.1, 10, log=True, relative=True),
        "dropout": Range(0.0, 0.4),
        "input_dropout": Range(0.0, 0.6),
        "replace_user": Range(0.5, 1.0),
        "blocks": (1, 2),
    }

    preset: Literal["paper", "sasrec", "long_tail", "quick"] | None = None
    """`paper`: the paper's ML-1M settings and loss. `sasrec`: no user embedding, SSE, windows or
    additions. `long_tail`: for catalogues of rarely clicked items. `quick`: for a first result.
    Your own settings win."""

    item_width: PositiveInt = 64
    """Sized: 128 for at most 30,000 items, if histories are short or an item has 200 clicks."""
    user_width: NonNegativeInt = 16
    """0 leaves the user embedding out."""
    blocks: PositiveInt = 2
    heads: PositiveInt = 2
    max_length: PositiveInt = 200
    """`heads` must divide the sum of the widths. The model reads `max_length` events."""
    gated: bool = False
    """LiGR's layers (Borisyuk et al., 2025): gated residuals, and a SwiGLU feed-forward."""
    dropout: DropoutRate = 0.1
    input_dropout: DropoutRate = 0.2
    """Short histories, under 20 clicks a user, get more, with one block and a length of 50.
    A [short budget](#a-networks-budget) also makes the network smaller."""

    loss: Literal["auto", "softmax", "sampled_softmax", "bce"] = "auto"
    """`auto` is `softmax` up to 8,000 items, else `sampled_softmax`. `bce` is the paper's."""
    negatives: PositiveInt = 2048
    """Shared by a batch, drawn by the root of popularity and log-Q corrected. For `bce`: uniform,
    unseen, and for each position."""
    mask_seen: bool = True
    """Where lists exclude seen items, the softmax leaves out the window's earlier items too."""

    replace_user: Probability = 0.9
    replace_input: Probability = 0.01
    replace_output: Probability = 0.01
    """SSE-SE: the chance that a user, an input or a target is replaced in training."""
    graph_ratio: Annotated[float, Field(ge=1)] = 1
    """Above 1, SSE-Graph: a neighbour is this many times as likely a replacement. Neighbours are
    `item_edges` and `user_edges` where given, else those that share a category."""
    window_probability: Probability = 0.6
    """SSE-PT++: the chance that a long history trains on an earlier window."""

    item_features: bool = False
    """Adds a linear map of `items.features` to the item embedding."""
    time_gaps: bool = False
    """Each event also carries the time since the one before it; never the target's time."""
    distance_bias: bool = True
    """Attention falls as a learned power of how far back an event is."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        dim = self.item_width + self.user_width
        if dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide item_width + user_width ({dim})")
        return self

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        short = size.has_short_histories
        is_given = "batch_events" in self.model_fields_set
        batch = self.batch_events if is_given else _batch(size)
        settings = (_SHORT_HISTORIES if short else {}) | {
            "batch_events": batch,
            "epochs": min(max(30_000_000 // size.clicks, 4), 40),
            "weight_decay": self.decay_over(2.2 if short else 6, max(size.clicks / batch, 200)),
        }
        width_pays = short or size.clicks >= WELL_KNOWN_ITEM * size.items
        heads_fit = (WIDE + self.user_width) % self.heads == 0
        if width_pays and size.items <= WIDE_MAX_ITEMS and heads_fit:
            settings["item_width"] = WIDE
        is_own, minutes = size.horizon_days and self.preset not in ("paper", "sasrec"), None
        if size.horizon_days:  # the trend does part of the work, and old weeks are soon overfitted
            settings |= {"epochs": min(settings["epochs"], 12 if short else 5)}
            settings |= {"patience": 3, "min_gain": 0.01}
            # With few epochs in `fit`, a later stage still needs two to learn the newest items.
            settings |= {"item_features": True, "continue_share": 0.25 if short else 0.4}
        if is_own:
            millions = size.targets / 1e6
            minutes = min((14 if short else 7) * millions, 6 * budget_scale(size))
            settings |= {"epochs": 12 if short else 8, "gated": True}
        if self.loss == "bce":
            settings["negatives"] = 1
        found = self.within_budget(size, settings, minutes, self._seconds(size, SECONDS_A_TARGET))
        if is_own and size.items > LARGE_CATALOGUE and found.get("epoch_share", 1) < 1:
            small = self.model_copy(update=_SMALL | self.model_dump(exclude_unset=True))
            seconds = small._seconds(size, SMALL_SECONDS_A_TARGET)
            found = self.within_budget(size, _SMALL | settings, minutes, seconds)
        return super().defaults_for(size) | found

    def _seconds(self, size: DataSize, in_network: float) -> float:
        outputs = size.items if self.loss_for(size.items) == "softmax" else self.negatives
        return in_network + SECONDS_A_LOGIT * outputs

    def loss_for(self, items: int) -> str:
        if self.loss != "auto":
            return self.loss
        return "softmax" if items <= FULL_SOFTMAX_MAX_ITEMS else "sampled_softmax"


def _batch(size: DataSize) -> int:
    """About 256 steps an epoch, within what keeps a step efficient on the device."""
    most = 16_384 if size.on_gpu else 8192 if size.clicks > 10_000_000 else 2048
    return min(max(2 ** math.ceil(math.log2(size.clicks / 256)), 128), most)
