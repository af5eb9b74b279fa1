"""CUDA's rules on a CPU: real tensors that claim to be on a GPU, and are held to that."""

from collections import Counter

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal"}
SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "bincount", "repeat_interleave"}
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "expand_as", "backward"}


def _storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def on_gpu(tensor):
    return getattr(_storage(tensor), "on_gpu", False)


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def _marked(result):
    for tensor in _tensors(result):
        _storage(tensor).on_gpu = True
    return result


class SimulatedCuda(TorchFunctionMode):
    """Raises where CUDA would, and counts in `waits` what would make the host wait."""

    def __init__(self):
        super().__init__()
        self.waits = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        inputs = _tensors((args, kwargs))
        is_gpu = any(map(on_gpu, inputs))
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cuda"):
            return is_gpu if function.__self__.__name__ == "is_cuda" else (CPU, CUDA)[is_gpu]
        if name == "pin_memory":
            return args[0]
        if name in ("to", "cpu"):
            return self._moved(*args, *[CPU] * (name == "cpu"), **kwargs)
        if device := kwargs.pop("device", None):
            result = function(*args, **kwargs)
            return _marked(result) if torch.device(device).type == "cuda" else result
        if not is_gpu:
            return function(*args, **kwargs)
        self._check(name, args, inputs)
        result = function(*args, **kwargs)
        return result if name in MAY_MIX else _marked(result)

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            # An index may come from the host, at the price of a wait; so may a mask's size.
            for index in tree_leaves(args[1]):
                is_tensor = isinstance(index, torch.Tensor)
                if isinstance(index, np.ndarray) or (
                    is_tensor and (index.dtype == torch.bool or not on_gpu(index))
                ):
                    self.waits[name] += 1
            inputs = _tensors(args[2:])
        elif name in ("__getitem__", "__setitem__"):
            raise RuntimeError(f"{name}: a cpu tensor with cuda indexes or values")
        is_mixed = any(not on_gpu(each) and each.ndim for each in inputs)
        if is_mixed and name not in MAY_MIX:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        if name in READS | SIZED_BY_VALUES or (is_mixed and name == "copy_"):
            self.waits[name] += 1

    def _moved(self, tensor, *args, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor):
            device = (CPU, CUDA)[on_gpu(args[0])]
        to_gpu = device.type == "cuda" if device else on_gpu(tensor)
        crosses = to_gpu != on_gpu(tensor)
        if crosses and not (to_gpu and non_blocking):
            self.waits["copy"] += 1
        result = tensor.to(dtype or tensor.dtype, copy=crosses)
        return _marked(result) if to_gpu else result
