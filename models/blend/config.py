from collections.abc import Collection

from pydantic import NonNegativeInt, PositiveInt

from models.config import ModelConfig

MEMBERS = ("ssept", "purs", "popular")


class BlendConfig(ModelConfig):
    candidates: PositiveInt = 100
    trending: PositiveInt = 50
    repeats: NonNegativeInt = 100
    surprises: PositiveInt = 1000

    def shortlist(self, others: Collection[str]) -> dict[str, int]:
        if "ssept" in others:
            return {"ssept": self.candidates, "popular": self.trending}
        return {"popular": self.candidates + self.trending}

    def members(self, others: Collection[str]) -> list[str]:
        return [name for name in MEMBERS if name in others]
