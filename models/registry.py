"""Every model, by the name that configs and tables know it by. Importing this loads no PyTorch."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from models.baselines.config import AuralistConfig, DPPConfig, SPRConfig
from models.config import ModelConfig
from models.ctr.config import CTRConfig
from models.own.config import OwnConfig
from models.popular.config import FALLBACK as FALLBACK
from models.popular.config import PopularConfig
from models.purs.config import PURSConfig
from models.ranking.config import BLEND as BLEND
from models.ranking.config import BlendConfig
from models.ssept.config import SSEPTConfig

if TYPE_CHECKING:
    from models.base import Model


class Entry(NamedTuple):
    config: type[ModelConfig]
    model: Callable[[Any], "type[Model]"]  # picks the class, once `model_class` has imported it


# In an order to train them in.
MODELS = {
    "ssept": Entry(SSEPTConfig, lambda models: models.ssept.model.SSEPT),
    "purs": Entry(PURSConfig, lambda models: models.purs.model.PURS),
    "din": Entry(CTRConfig, lambda models: models.baselines.field_networks.DIN),
    "deepfm": Entry(CTRConfig, lambda models: models.baselines.field_networks.DeepFM),
    "wide_deep": Entry(CTRConfig, lambda models: models.baselines.field_networks.WideDeep),
    "pnn": Entry(CTRConfig, lambda models: models.baselines.field_networks.PNN),
    "spr": Entry(SPRConfig, lambda models: models.baselines.spr.SPR),
    "auralist": Entry(AuralistConfig, lambda models: models.baselines.auralist.Auralist),
    "dpp": Entry(DPPConfig, lambda models: models.baselines.dpp.DPP),
    "hom_lin": Entry(CTRConfig, lambda models: models.baselines.hom_lin.HOMLIN),
    "popular": Entry(PopularConfig, lambda models: models.popular.model.Popular),
    "blend": Entry(BlendConfig, lambda models: models.ranking.blend.Blend),
}
TUNABLE = [name for name, entry in MODELS.items() if entry.config.search_space]


def config_class(name: str) -> type[ModelConfig]:
    """Any name that is not among MODELS is of a user's own model."""
    return MODELS[name].config if name in MODELS else OwnConfig


def model_class(name: str) -> "type[Model]":
    import models.baselines.auralist
    import models.baselines.dpp
    import models.baselines.field_networks
    import models.baselines.hom_lin
    import models.baselines.spr
    import models.own.model
    import models.popular.model
    import models.purs.model
    import models.ranking.blend
    import models.ssept.model

    return MODELS[name].model(models) if name in MODELS else models.own.model.OwnModel


def dependencies(name: str, config: ModelConfig, others: Collection[str]) -> list[str]:
    """The model itself, and those of `others` that its list needs."""
    return list(
        dict.fromkeys([name, FALLBACK, *config.retrieval(others), *config.base_models(others)])
    )
