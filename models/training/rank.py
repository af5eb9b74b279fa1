"""One rank of a data-parallel training. `parallel.py` starts it, and holds the validation data."""

import json
import os
import sys
import time
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from models.base import Network
from models.errors import NotFiniteError
from models.store import load_model
from models.training.device import prepare_process
from models.training.parallel import POLL_SECONDS, post, read_shard
from models.training.trainer import Metrics, Run, Trainer


class _Loss(nn.Module):
    """DDP hooks into `forward`."""

    def __init__(self, network: Network[Any]) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Any) -> Tensor:
        return self.network.loss(batch)


class RankTrainer(Trainer):
    """All ranks take the same steps with the same mean gradient, so their weights stay equal."""

    def __init__(
        self, network: Network[Any], job: dict[str, Any], folder: Path, device: torch.device
    ) -> None:
        self.folder, self.parent, self.rank = folder, job["parent"], dist.get_rank()
        checkpoints = Path(job["checkpoints"]) if job["checkpoints"] else None
        run = Run(job["seed"], device, job["exclude_seen"], checkpoints, on_epoch=self._tell)
        config = network.config.model_validate(job["config"])
        super().__init__(
            network, config, run, job["stage"], self._ask if job["validates"] else None
        )
        self.shared = DistributedDataParallel(
            _Loss(network), broadcast_buffers=False, find_unused_parameters=True
        )

    def _epoch_seed(self) -> list[int]:
        return [*super()._epoch_seed(), self.rank + 1]

    def _loss(self, batch: Any) -> Tensor:
        return self.shared(batch)

    def _train_epoch(self, steps: int, batches: Any, bar: "tqdm[Any]") -> Metrics:
        fewest = torch.tensor(steps, device=self.run.device)
        dist.all_reduce(fewest, dist.ReduceOp.MIN)
        return super()._train_epoch(int(fewest), islice(batches, int(fewest)), bar)

    def _mean_loss(self, total: Tensor, steps: int) -> float:
        dist.all_reduce(total)
        return super()._mean_loss(total, steps) / dist.get_world_size()

    def _save(self) -> None:
        if not self.rank:
            super()._save()

    def save_weights(self, name: str) -> None:
        save_file(
            {key: each.cpu() for key, each in self.network.state_dict().items()}, self.folder / name
        )

    def _ask(self) -> Metrics:
        number = f"{len(self.progress.curve):06}"
        if not self.rank:
            self.save_weights("question.safetensors")
            post(self.folder / f"question-{number}.json", None)
        answer = self.folder / f"answer-{number}.json"
        while not answer.exists():
            os.kill(self.parent, 0)  # raises if the parent has been killed
            time.sleep(POLL_SECONDS)
        return json.loads(answer.read_text())

    def _tell(self, stage: str, metrics: Metrics) -> None:
        os.kill(self.parent, 0)
        if not self.rank:
            post(self.folder / f"epoch-{len(self.progress.curve):06}.json", metrics)


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    prepare_process(job["threads"])
    network, edges = load_model(folder), np.load(folder / "edges.npz")
    assert isinstance(network, Network)
    network.users = replace(network.users, edges=edges["users"])
    network.items = replace(network.items, edges=edges["items"])
    share = max(network.config.batch_events // ranks, 1)
    network.config = network.config.model_copy(update={"batch_events": share})
    device = torch.device("cuda", rank) if job["device"] == "cuda" else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # NCCL cannot reduce the sparse gradient of a large table.
    is_dense = not any(getattr(module, "sparse", False) for module in network.modules())
    backend = "nccl" if device.type == "cuda" and is_dense else "gloo"
    store = dist.FileStore(str(folder / "ranks"), ranks)  # type: ignore[attr-defined]
    dist.init_process_group(
        backend, timeout=timedelta(hours=1), world_size=ranks, rank=rank, store=store
    )
    trainer = RankTrainer(network, job, folder, device)
    try:
        progress = trainer.train(read_shard(folder, rank))
    except NotFiniteError as error:
        if not rank:
            post(folder / "not-finite.json", str(error))
    else:
        if not rank:
            trainer.save_weights("trained.safetensors")
            post(folder / "progress.json", asdict(progress))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
