"""A blend of format 1 or 2 as one of today's, which can score tonight's counts.

Each linear weight goes to the feature that has taken its own one's place. The trees split on
features that are gone, so their share of the mix goes to the linear score. This is what stays
where `distillation.py` cannot fit a closer ranker.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from models.ranking.blend import Blend
from models.ranking.calibration import OF_USER
from models.ranking.config import BlendConfig
from models.ranking.ranker import TRENDS
from models.ranking.stored import Weights

# Format 1 stored its weights as one vector, in this order.
FORMAT_1 = (
    *("ssept", "purs", "popular"),
    *("trend_2", "trend_14", "trend_365", "click_share", "age_taste", "missed"),
    *("together_ever", "together_lately", "feature_taste"),
    *("repeat", "repeat_count", "repeat_visits", "repeat_share"),
    *("repeat_7", "repeat_30", "repeat_120"),
)
SOURCES = {
    "users_now": "now_recent",
    "users_alike_lately": "lately_recent",
    "users_lately": "lately_ever",
    "users_ever": "together_ever",
    "items_next": "after_last",
    "items_soon": "after_recent",
    "ease_lately": "ease_recent",
    "ease": "ease_ever",
}
SUFFIXES = {"": "", "_mass": "", "_lift": "_lift", "_of_best": "_of_best"}
RENAMED = {
    old + suffix: new + SUFFIXES[suffix] for old, new in SOURCES.items() for suffix in SUFFIXES
} | {
    "popular": "week_share",
    "together_ever": "together_ever_lift",
    "together_lately": "lately_ever_lift",
    "feature_taste": "values_best_of_best",
}


def converted_blend(settings: dict[str, Any], tensors: dict[str, Tensor]) -> Blend:
    def group(prefix: str) -> dict[str, float]:
        keys = (key for key in tensors if key.startswith(prefix))
        return {key.removeprefix(prefix): tensors[key].item() for key in sorted(keys)}

    own = group("weights.") or dict(zip(FORMAT_1, tensors["weights"].tolist(), strict=True))
    blend = Blend(BlendConfig(**settings))
    blend.base = Weights({name: own.pop(name) for name in ("ssept", "purs")})
    share, linear = tensors.get("ranker.mix", torch.zeros(1)).sum().item(), group("ranker.linear.")
    weights = defaultdict(float, dict.fromkeys(TRENDS, 0.0))
    for name, weight in own.items():
        if weight := weight + share * linear.get(name, 0):
            weights[RENAMED.get(name, name)] += weight
    blend.ranker.first_pass, blend.ranker.linear = Weights(weights), Weights(weights)
    if "calibration.slope" in tensors:
        returns, appetite = (group(f"calibration.{part}.") for part in ("returns", "appetite"))
        blend.calibration.slope.copy_(tensors["calibration.slope"])
        blend.calibration.returns = Weights({name: returns[name] for name in OF_USER})
        blend.calibration.appetite = Weights({name: appetite[name] for name in OF_USER})
    return blend
