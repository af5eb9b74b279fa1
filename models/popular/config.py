from typing import ClassVar

from pydantic import PositiveFloat

from models.config import ModelConfig, Range, SearchSpace

# The model whose list a user gets when another model has none for them.
FALLBACK = "popular"


class PopularConfig(ModelConfig):
    search_space: ClassVar[SearchSpace] = {"days": Range(1, 90, log=True)}

    days: PositiveFloat = 7
