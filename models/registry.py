"""Every model, by the name that configs and tables know it by."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from models.config import ModelConfig
from models.popular.config import PopularConfig
from models.purs.config import PURSConfig
from models.ssept.config import SSEPTConfig

if TYPE_CHECKING:
    from models.base import Model


class Entry(NamedTuple):
    config: type[ModelConfig]
    model: str  # named, not imported, so that reading a config does not load PyTorch


MODELS = {
    "ssept": Entry(SSEPTConfig, "models.ssept.model.SSEPT"),
    "purs": Entry(PURSConfig, "models.purs.model.PURS"),
    "popular": Entry(PopularConfig, "models.popular.model.Popular"),
}
FALLBACK = "popular"


def model_class(name: str) -> "type[Model[Any]]":
    module, _, attribute = MODELS[name].model.rpartition(".")
    return getattr(import_module(module), attribute)
