"""Where and in what precision a network runs."""

import os
import shutil
import subprocess
from typing import TypeVar, cast

import torch
from joblib import cpu_count
from torch import Tensor

from models.errors import ModelError
from models.memory import keep_freed_pages

BatchT = TypeVar("BatchT")

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return CPU if _cuda_fault() else torch.device("cuda")
    device = torch.device(name)
    if device.type == "cuda" and (fault := _cuda_fault(device.index or 0)):
        raise ModelError(f'device is "{name}", but {fault}\nOr set device to auto or cpu.')
    return device


def scoring_device(name: str) -> torch.device:
    """Only training insists on a GPU: the steps after it may run on a machine that has none."""
    device = torch.device("cuda" if name == "auto" else name)
    return CPU if device.type == "cpu" or _cuda_fault(device.index or 0) else device


def idle_gpu(name: str) -> str | None:
    """A warning, if this machine has a GPU that `auto` cannot use."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if name != "auto" or is_hidden or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True)
    if found.returncode or not found.stdout.strip() or not (fault := _cuda_fault()):
        return None
    gpu, _, driver = found.stdout.splitlines()[0].rpartition(", ")
    return f"The GPU ({gpu}, driver {driver}) is NOT USED, and training runs on the CPU: {fault}"


def _cuda_fault(index: int = 0) -> str | None:
    """Why that GPU cannot be used, and what to do."""
    build, count = f"PyTorch {torch.__version__}", torch.cuda.device_count()
    if not torch.version.cuda:
        return f"{build} is a CPU build. Install the CUDA build: `make setup TORCH=cuda`."
    if not torch.cuda.is_available() or index >= count:
        seen = count * torch.cuda.is_available()
        return f"{build} sees {seen} GPUs. It needs a driver for CUDA {torch.version.cuda}."
    try:
        torch.ones(1, device=f"cuda:{index}").item()
    except RuntimeError as error:  # as on a GPU that is older than the build's kernels
        return f"{build} cannot run on it ({str(error).splitlines()[0]}). Install a build that can."
    return None


def prepare_process(threads: int | None) -> None:
    torch.set_num_threads(threads or cpu_count())
    keep_freed_pages()


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def to_device(batch: BatchT, device: torch.device) -> BatchT:
    """Move a tensor, or nested named tuples of them, without waiting for the device."""
    if device.type == "cpu" or batch is None:
        return batch
    if isinstance(batch, Tensor):
        return cast(BatchT, batch.pin_memory().to(device, non_blocking=True))
    assert isinstance(batch, tuple)
    return cast(BatchT, type(batch)(*(to_device(part, device) for part in batch)))
