"""How trained models lean on each other to make one model's list."""

from collections.abc import Collection, Mapping
from typing import Any

from models.base import Model
from models.blend.model import Blend
from models.config import ModelConfig
from models.ranking import Ranker
from models.registry import FALLBACK
from models.rules import ItemRules


def needed_by(name: str, config: ModelConfig, others: Collection[str]) -> list[str]:
    """The model itself, and those of `others` that its list needs."""
    return list(dict.fromkeys([name, FALLBACK, *config.shortlist(others), *config.members(others)]))


def ranker_for(
    name: str,
    models: Mapping[str, Model[Any]],
    exclude_seen: bool,
    rules: ItemRules | None = None,
    serendipity: float = 0.0,
) -> Ranker:
    """`models` holds one stage of each."""
    model, own_items = models[name], 0
    config = model.config
    if isinstance(model, Blend):
        model.join({each: models[each] for each in config.members(models)}, serendipity)
        own_items = config.repeats
        if serendipity:  # what is far from a user's interests is not among their likeliest few
            candidates = max(config.candidates, config.surprises)
            config = config.model_copy(update={"candidates": candidates})
    shortlist = tuple((models[each], count) for each, count in config.shortlist(models).items())
    return Ranker(model, models[FALLBACK], shortlist, exclude_seen, rules or ItemRules(), own_items)
