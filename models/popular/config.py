from typing import Any, ClassVar

from pydantic import PositiveFloat

from models.config import DataSize, ModelConfig, Range, SearchSpace

# The model whose list a user gets when another model has none for them.
FALLBACK = "popular"


class PopularConfig(ModelConfig):
    search_space: ClassVar[SearchSpace] = {"days": Range(1, 90, log=True)}

    days: PositiveFloat = 7
    """An item scores by the users who clicked it in this time. All-time users break ties."""

    def defaults_for(self, size: DataSize) -> dict[str, Any]:
        return {"days": min(size.horizon_days or 7, 7)}
