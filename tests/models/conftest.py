import pytest
import torch

from models.device import prepare_process
from models.evaluation.splits import leave_one_out
from models.ranking.stored import Weights
from models.registry import MODELS
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import SMALL_CTR, SMALL_SSEPT, rings


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    prepare_process(1)


@pytest.fixture(scope="session")
def models():
    """The `fit` stages of the default models on `rings`. Tests share them, and change none."""
    prepare_process(1)
    window, models = leave_one_out(rings(), exclude_seen=True).validation, {}
    for name, given in {
        "ssept": SMALL_SSEPT,
        "purs": SMALL_CTR,
        "popular": {},
        "blend": {},
    }.items():
        config = MODELS[name].config(**given)
        models[name] = fit(name, config, window, TrainingOptions(), dict(models)).model
    # The ranker alone is nearly perfect here, so it has left the networks out.
    models["blend"].base = Weights({"ssept": 0.4, "purs": 0.1})
    return models


@pytest.fixture
def ssept(models):
    return models["ssept"]
