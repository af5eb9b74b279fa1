"""Data-parallel training: shard the histories, start the ranks, and validate for them.

All that passes between this process and the ranks (`rank.py`) is files in one folder.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from models.base import Network
from models.config import TrainingConfig
from models.data.histories import Histories
from models.errors import ModelError, NotFiniteError
from models.registry import name_of
from models.store import save_model
from models.training.trainer import Metrics, Progress, Run

POLL_SECONDS = 0.02
LOG_TAIL = 3000


def write_shards(folder: Path, histories: Histories, count: int) -> None:
    """Deal the users out by length, to and fro, so that each shard has about as many events."""
    order = np.argsort(-histories.lengths, kind="stable")
    seats = np.resize([*range(count), *reversed(range(count))], len(order))
    for rank in range(count):
        shard = histories.take(np.sort(order[seats == rank]))
        for field in fields(shard):
            np.save(folder / f"shard-{rank}-{field.name}.npy", getattr(shard, field.name))


def read_shard(folder: Path, rank: int) -> Histories:
    paths = (folder / f"shard-{rank}-{field.name}.npy" for field in fields(Histories))
    return Histories(*(np.load(path, mmap_mode="r") for path in paths))


def post(path: Path, content: Any) -> None:
    """The other side polls for the file, so it must appear whole."""
    path.with_suffix(".partial").write_text(json.dumps(content))
    path.with_suffix(".partial").replace(path)


def train_in_parallel(
    network: Network[Any],
    config: TrainingConfig,
    run: Run,
    stage: str,
    validate: Callable[[], Metrics] | None,
    histories: Histories,
) -> Progress:
    """As `Trainer.train`; `run.processes` ranks share each batch."""
    if run.device.type == "cuda" and run.processes > torch.cuda.device_count():
        raise ModelError(
            f"training.processes is {run.processes}, but PyTorch sees "
            f"{torch.cuda.device_count()} CUDA devices.\nLower it, or set device to cpu."
        )
    if run.scratch:
        run.scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=run.scratch) as name:
        folder = Path(name).absolute()
        save_model(name_of(network), network, folder)
        np.savez(folder / "edges.npz", users=network.users.edges, items=network.items.edges)
        write_shards(folder, histories, run.processes)
        job = {
            "config": config.model_dump(mode="json"),
            "stage": stage,
            "validates": validate is not None,
            "seed": run.seed,
            "device": run.device.type,
            "threads": max(torch.get_num_threads() // run.processes, 1),
            "exclude_seen": run.exclude_seen,
            "checkpoints": run.checkpoints and str(run.checkpoints.absolute()),
            "parent": os.getpid(),
        }
        post(folder / "job.json", job)
        with _torchrun(folder, run.processes) as ranks:
            try:
                while ranks.poll() is None:
                    _attend(folder, network.to(run.device), validate, run, stage)
                    time.sleep(POLL_SECONDS)
            finally:
                ranks.terminate()
        _attend(folder, network, validate, run, stage)
        if (folder / "not-finite.json").exists():
            raise NotFiniteError(json.loads((folder / "not-finite.json").read_text()))
        if ranks.returncode:
            raise RuntimeError(f"A rank failed:\n{(folder / 'ranks.log').read_text()[:LOG_TAIL]}")
        network.load_state_dict(load_file(folder / "trained.safetensors"))
        network.eval()
        return Progress(**json.loads((folder / "progress.json").read_text()))


def _torchrun(folder: Path, processes: int) -> subprocess.Popen[bytes]:
    # The ranks meet through files, as PyTorch's TCP store would listen on every interface.
    meeting = (
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint={folder / 'agent'}",
        "--rdzv-conf=store_type=file",
    )
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = dict(os.environ) | {
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONSAFEPATH": "1",
    }
    command = [sys.executable, "-m", "torch.distributed.run", *meeting, "--local-addr=127.0.0.1"]
    command += [
        f"--log-dir={folder}",
        f"--nproc-per-node={processes}",
        "-m",
        "models.training.rank",
        str(folder),
    ]
    with (folder / "ranks.log").open("wb") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)


def _attend(
    folder: Path,
    network: Network[Any],
    validate: Callable[[], Metrics] | None,
    run: Run,
    stage: str,
) -> None:
    for question in sorted(folder.glob("question-*.json")):
        assert validate is not None
        question.unlink()
        network.load_state_dict(load_file(folder / "question.safetensors"))
        network.eval()
        post(question.with_name(question.name.replace("question", "answer")), validate())
    for news in sorted(folder.glob("epoch-*.json")):
        run.on_epoch(stage, json.loads(news.read_text()))
        news.unlink()
