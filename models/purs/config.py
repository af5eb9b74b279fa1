from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, NonNegativeInt

from models.config import NEXT_EVENT, DataSize
from models.ctr.config import CTRConfig

# The paper's five, in its order.
ABLATIONS: dict[str, dict[str, Any]] = {
    "gaussian": {"activation": "gaussian"},
    "no_activation": {"activation": "identity"},
    "no_factor": {"factor": False},
    "no_unexpectedness": {"unexpectedness": False},
    "single_closure": {"clusters": "single"},
}


class PURSConfig(CTRConfig):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": NEXT_EVENT
        | {
            "width": 32,
            "recent": 10,
            "block": 1,
            "dropout": 0,
            "negatives": 0,
            "batch_events": 32,
            "optimiser": "sgd",
            "learning_rate": 1,
            "schedule": "exponential",
            "final_rate_share": 0.1,
            "weight_decay": 0,
            "averaging": 0,
        }
    }

    preset: Literal["paper"] | None = None
    """`paper`: batches of 32 single targets, SGD from a rate of 1 down to 0.1, rated items only."""

    shared_negatives: NonNegativeInt = 0
    """Items that a batch's targets share, in a second softmax on the product of state and item."""
    recent_weight: NonNegativeFloat = 0
    """Adds the `recent` events' vectors to that state, the newest most."""
    reconstruction_weight: NonNegativeFloat = 0.1
    """Of the feature autoencoders' loss, which is trained along with the rest."""
    unexpectedness: bool = True
    """Without the term there is no discovery."""
    far_clicks: bool = False
    """Trains the unexpectedness term apart from the rest, in `surprise.py`."""
    activation: Literal["gamma", "gaussian", "identity"] = "gamma"
    """f(x) is `x exp(-x)`, `exp(-x^2)` or `x`."""
    factor: bool = True
    clusters: Literal["mean_shift", "single"] = "mean_shift"
    """For the paper's ablations."""

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        settings = super().defaults_for(size)
        if size.horizon_days and self.preset is None:
            settings |= {"shared_negatives": 512, "recent_weight": 3, "user_dropout": 0.8}
            settings |= {"far_clicks": True, "candidates": 100}
            settings["epochs"] = settings["epochs"] if self.minutes else min(settings["epochs"], 6)
        return settings
