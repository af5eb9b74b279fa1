"""Where and in what precision a network runs."""

import ctypes
import os
import platform
from typing import TypeVar, cast

import torch
from torch import Tensor

from models.errors import ModelError

BatchT = TypeVar("BatchT")

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(
            f'device is "{name}", but PyTorch sees {torch.cuda.device_count()} CUDA devices.\n'
            "Set device to auto or cpu."
        )
    return device


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prepare_process(threads: int | None) -> None:
    """Set the thread count, and have glibc keep freed tensors' pages, not fault them in anew."""
    torch.set_num_threads(threads or available_cores())
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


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
