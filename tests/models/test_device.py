import pytest
import torch

from models.device import choose_device, idle_gpu, scoring_device
from models.errors import ModelError


def test_a_missing_gpu_is_named():
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(ModelError, match="cuda:99"):
        choose_device("cuda:99")
    assert scoring_device("cuda:99").type == "cpu"


@pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch can use this machine's GPU")
def test_a_gpu_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert idle_gpu("auto") is None
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Tesla T4, 535.104\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "(Tesla T4, driver 535.104) is NOT USED" in idle_gpu("auto")
    assert idle_gpu("cpu") is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert idle_gpu("auto") is None
