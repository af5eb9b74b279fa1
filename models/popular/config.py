from pydantic import PositiveFloat

from models.config import ModelConfig


class PopularConfig(ModelConfig):
    days: PositiveFloat = 7
