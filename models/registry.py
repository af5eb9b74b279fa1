"""Every model, by the name that configs and tables know it by."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from models.baselines.config import AuralistConfig, DPPConfig, SPRConfig
from models.blend.config import BlendConfig
from models.clicks.config import ClickConfig
from models.config import ModelConfig
from models.popular.config import PopularConfig
from models.purs.config import PURSConfig
from models.ssept.config import SSEPTConfig

if TYPE_CHECKING:
    from models.base import Model


class Entry(NamedTuple):
    config: type[ModelConfig]
    model: str  # named, not imported, so that reading a config does not load PyTorch


# In an order to train them in.
MODELS = {
    "ssept": Entry(SSEPTConfig, "models.ssept.model.SSEPT"),
    "purs": Entry(PURSConfig, "models.purs.model.PURS"),
    "din": Entry(ClickConfig, "models.baselines.din.DIN"),
    "deepfm": Entry(ClickConfig, "models.baselines.deepfm.DeepFM"),
    "wide_deep": Entry(ClickConfig, "models.baselines.wide_deep.WideDeep"),
    "pnn": Entry(ClickConfig, "models.baselines.pnn.PNN"),
    "spr": Entry(SPRConfig, "models.baselines.spr.SPR"),
    "auralist": Entry(AuralistConfig, "models.baselines.auralist.Auralist"),
    "dpp": Entry(DPPConfig, "models.baselines.dpp.DPP"),
    "hom_lin": Entry(ClickConfig, "models.baselines.hom_lin.HOMLIN"),
    "popular": Entry(PopularConfig, "models.popular.model.Popular"),
    "blend": Entry(BlendConfig, "models.blend.model.Blend"),
}
FALLBACK, BLEND = "popular", "blend"
TUNABLE = [name for name, entry in MODELS.items() if entry.config.search_space]


def name_of(model: "Model[Any]") -> str:
    return next(name for name in MODELS if model_class(name) is type(model))


def model_class(name: str) -> "type[Model[Any]]":
    module, _, attribute = MODELS[name].model.rpartition(".")
    return getattr(import_module(module), attribute)
