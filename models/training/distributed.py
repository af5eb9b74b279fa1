"""Data-parallel training: every rank runs the same program under torchrun.

Outside a process group, this module's functions treat the process as the only rank.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from models.data.histories import Histories
from models.errors import ModelError, NotFiniteError

# Names the launcher's folder, which holds the rendezvous and a failed rank's message.
FOLDER_VARIABLE = "NIGHTREC_RANKS"
FORWARDED_ERRORS = (NotFiniteError, ModelError)


def torchrun(processes: int, device: torch.device, module_and_args: Sequence[str]) -> None:
    """Run `python -m <module_and_args>` as ranks on this machine, and wait for them to end."""
    if device.type == "cuda" and processes > torch.cuda.device_count():
        raise ModelError(
            f"training.processes is {processes}, but PyTorch sees "
            f"{torch.cuda.device_count()} CUDA devices.\nLower it, or set device to cpu."
        )
    with TemporaryDirectory() as folder:
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        environment = dict(os.environ) | {
            FOLDER_VARIABLE: folder,
            "OMP_NUM_THREADS": str(max(torch.get_num_threads() // processes, 1)),
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONSAFEPATH": "1",
        }
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        # The rendezvous is a file, as PyTorch's TCP store would listen on every interface.
        command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
        command += [f"--rdzv-endpoint={folder}/agent", f"--log-dir={folder}"]
        command += ["-m", *module_and_args]
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as ranks:
            ranks.wait()
        for kind in FORWARDED_ERRORS:
            for message in Path(folder).glob(f"{kind.__name__}-*"):
                raise kind(message.read_text())
        if ranks.returncode:
            raise RuntimeError(f"A rank of {module_and_args[0]} failed; its traceback is above.")


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join the other ranks that `torchrun` started, and yield this rank's own device."""
    folder, index = Path(os.environ[FOLDER_VARIABLE]), int(os.environ["RANK"])
    end_with_launcher()
    if device.type == "cuda":
        device = torch.device("cuda", index)
        torch.cuda.set_device(device)
    size, timeout = int(os.environ["WORLD_SIZE"]), timedelta(hours=1)
    dist.init_process_group("gloo", f"file://{folder}/ranks", timeout, size, index)
    try:
        yield device
    except FORWARDED_ERRORS as error:
        kind = next(kind for kind in FORWARDED_ERRORS if isinstance(error, kind))
        (folder / f"{kind.__name__}-{index}").write_text(str(error))
        sys.exit(0)  # the launcher raises the error; torchrun would bury it in a traceback
    finally:
        dist.destroy_process_group()


def end_with_launcher() -> None:
    """Standard input is a pipe from the launcher, which closes however the launcher ends."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def from_all_ranks(value: Any) -> list[Any]:
    """Each rank's `value`, in the order of the ranks."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def shard(histories: Histories, index: int, count: int) -> Histories:
    """One of `count` shards. Users are dealt out by length, to and fro, to even out the events."""
    order = np.argsort(-histories.lengths, kind="stable")
    shards = np.resize([*range(count), *reversed(range(count))], len(order))
    return histories.take(np.sort(order[shards == index]))


def with_mean_gradient(network: nn.Module, device: torch.device) -> nn.Module:
    """Wrap a network so that its backward pass averages the gradients of all ranks."""
    if world_size() == 1:
        return network
    # NCCL cannot reduce the sparse gradient of a large table.
    is_dense = not any(getattr(module, "sparse", False) for module in network.modules())
    group = dist.new_group(backend="nccl") if device.type == "cuda" and is_dense else None
    return DistributedDataParallel(
        network, process_group=group, broadcast_buffers=False, find_unused_parameters=True
    )
