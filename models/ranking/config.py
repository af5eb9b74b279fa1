from collections.abc import Collection, Mapping
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from models.config import BASELINES, DataSize, ModelConfig
from models.popular.config import FALLBACK
from models.purs.config import PURSConfig

BLEND = "blend"


class BlendConfig(ModelConfig):
    candidates: PositiveInt = 100
    """The best of SSE-PT, and of each model of your own."""
    trending: PositiveInt = 50
    """`popular`'s best."""
    repeats: NonNegativeInt = 100
    """The user's most clicked items, and as many by their latest visits, where lists allow
    repeats."""
    surprises: PositiveInt = 100
    """In place of `candidates`, if this is more and the list has discovery."""
    per_source: NonNegativeInt = 40
    """The most from each other candidate source; 0 turns those off."""
    windows: NonNegativeInt = 16
    training_users: PositiveInt = 30_000
    """On a split by time, the ranker learns from up to `windows` earlier windows, until it has
    this many users with a hit."""
    horizon_days: PositiveInt = 7
    """The length of those windows. The features' half-lives follow it."""

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        return {"horizon_days": size.horizon_days} if size.horizon_days else {}

    def counts_horizon(self, days: int | None) -> int:
        return self.sized_for(DataSize(0, 0, 0, days)).horizon_days

    def retrieval(self, others: Collection[str], discovery: bool = False) -> dict[str, int]:
        count = max(self.candidates, self.surprises) if discovery else self.candidates
        # PURS scores one candidate at a time, which is too slow for a whole catalogue.
        counts = {name: count for name in self.base_models(others) if name != "purs"}
        return counts | ({FALLBACK: self.trending} if FALLBACK in others else {})

    def base_models(self, others: Collection[str]) -> list[str]:
        return [name for name in others if name not in (*BASELINES, FALLBACK, BLEND)]


def supports_discovery(configs: Mapping[str, ModelConfig]) -> bool:
    """Whether these models can apply discovery, which needs PURS's unexpectedness."""
    purs = configs.get("purs")
    return isinstance(purs, PURSConfig) and purs.unexpectedness
