from collections.abc import Collection, Mapping
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from models.config import DataSize, ModelConfig
from models.purs.config import PURSConfig

MEMBERS = ("ssept", "purs", "popular")


class BlendConfig(ModelConfig):
    candidates: PositiveInt = 100
    trending: PositiveInt = 50
    repeats: NonNegativeInt = 100
    surprises: PositiveInt = 1000
    # A version that was stored without these has no such sources, and no trees.
    per_source: NonNegativeInt = 0
    windows: NonNegativeInt = 0
    horizon_days: PositiveInt = 7

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        by_time = {"windows": 16, "horizon_days": size.horizon_days} if size.horizon_days else {}
        return {"per_source": 40, "surprises": 100} | by_time

    def retrieval(self, others: Collection[str], discovery: bool = False) -> dict[str, int]:
        count = max(self.candidates, self.surprises) if discovery else self.candidates
        if "ssept" in others:
            return {"ssept": count, "popular": self.trending}
        return {"popular": count + self.trending} if "popular" in others else {}

    def members(self, others: Collection[str]) -> list[str]:
        return [name for name in MEMBERS if name in others]


def supports_discovery(configs: Mapping[str, ModelConfig]) -> bool:
    """Whether a blend of these models can apply discovery, which needs PURS's unexpectedness."""
    purs = configs.get("purs")
    return isinstance(purs, PURSConfig) and purs.unexpectedness
