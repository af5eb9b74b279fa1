import pytest
import torch

from models.device import choose_device
from models.errors import ModelError


def test_a_missing_gpu_is_named():
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(ModelError, match="cuda:99"):
        choose_device("cuda:99")
