import pytest

from models.training.device import prepare_process


@pytest.fixture(autouse=True)
def _one_thread():
    prepare_process(1)
