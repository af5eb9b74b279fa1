"""The training loop: warm-up and decay, weight averaging, early stopping, checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from tqdm import tqdm

from models.base import Epochs, Network
from models.config import TrainingConfig
from models.counts.counting import count_data
from models.counts.counts import CountsOf
from models.data.histories import Histories
from models.device import has_bfloat16, to_device
from models.errors import NotFiniteError
from models.evaluation.metrics import objective
from models.training.checkpoint import Weights, load_checkpoint, save_checkpoint
from models.training.distributed import from_all_ranks, rank, shard, with_mean_gradient, world_size
from models.training.optimiser import Optimiser

WARMUP_STEPS = 30
# Averaging and decay touch whole tables, so they happen a fixed number of times an epoch.
SWEEPS_PER_EPOCH = 16

BAR = "{desc}: {bar:24} epoch {n:.1f}/{total} [{elapsed}, up to about {remaining} left{postfix}]"

Metrics = dict[str, float]


@dataclass(frozen=True)
class TrainingOptions:
    """Where and how to train, apart from the model's own settings."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    exclude_seen: bool = True
    checkpoints: Path | None = None  # a folder that belongs to this data and config alone
    on_checkpoint: Callable[[], None] = lambda: None
    show_progress: bool = False
    counter: CountsOf = count_data
    on_epoch: Callable[[str, Metrics], None] = lambda stage, metrics: None


@dataclass
class Progress:
    curve: list[Metrics] = field(default_factory=list)  # one entry an epoch
    steps: int = 0
    averages: int = 0
    best_epoch: int = 0
    best_score: float = -math.inf


class Trainer:
    """Trains one stage. With `validate` it stops early and keeps the best epoch's weights.

    In a process group each rank trains on its shard of the users. All take the same steps with
    the same mean gradient, so their weights stay equal; rank 0 validates, reports and saves.
    """

    def __init__(
        self,
        network: Network,
        config: TrainingConfig,
        options: TrainingOptions,
        stage: str,
        validate: Callable[[], Metrics] | None = None,
    ) -> None:
        self.network = network.to(options.device)
        self.config, self.options, self.stage, self.validate = config, options, stage, validate
        self.optimiser = Optimiser(network, config)
        self.progress = Progress()
        self.weights: Weights = network.state_dict()
        self.average: Weights = {}
        self.best: Weights = {}
        self.checkpoint = options.checkpoints and options.checkpoints / f"{stage}.safetensors"
        pays = options.device.type == "cuda" or network.cpu_bfloat16
        self.bfloat16 = config.precision == "bfloat16" or (
            config.precision == "auto" and pays and has_bfloat16(options.device)
        )

    def train(self, histories: Histories, rows: np.ndarray | None = None) -> Progress:
        """Train on these rows, or on all."""
        self.network.count(histories.uncached())
        draw_epoch = self._batches(histories if rows is None else histories.take(rows))
        self.average = _copy(self.weights) if self.config.averaging else {}
        self._resume()
        self.loss_of = with_mean_gradient(self.network, self.options.device)
        progress = self.progress
        with tqdm(
            desc=f"{type(self.network).__name__} {self.stage}",
            total=self.config.epochs,
            initial=len(progress.curve),
            bar_format=BAR,
            smoothing=0,  # the mean rate, as validation stalls the bar
            disable=None if self.options.show_progress and not rank() else True,
        ) as bar:
            while not self._finished():
                # Seeding each epoch afresh is what lets a resumed training end in the same weights.
                rng = np.random.default_rng(self._epoch_seed())
                torch.manual_seed(int(rng.integers(1 << 62)))
                metrics = self._train_epoch(*draw_epoch(rng), bar)
                metrics |= self._validate_epoch()
                progress.curve.append(metrics)
                bar.set_postfix({name: f"{value:.4g}" for name, value in metrics.items()})
                if not rank():
                    self._save()
                    self.options.on_epoch(self.stage, metrics)
        self.network.load_state_dict(self.best or self.average or self.weights)
        self.network.eval()
        return progress

    def _batches(self, histories: Histories) -> Epochs:
        """Prepare this rank's share of the users, and of each batch, by the stage's settings."""
        network, whole = self.network, self.network.config
        if (ranks := world_size()) > 1:
            histories = shard(histories, rank(), ranks)
        share = max(self.config.batch_events // ranks, 1)
        network.config = self.config.model_copy(update={"batch_events": share})
        draw_epoch = network.batches(histories, self.options.exclude_seen)
        network.config = whole
        return draw_epoch

    def _epoch_seed(self) -> list[int]:
        seed = [self.options.seed, len(self.progress.curve), *self.stage.encode()]
        return [*seed, rank() + 1] if world_size() > 1 else seed

    def _finished(self) -> bool:
        curve, bar, waited = self.progress.curve, -math.inf, 0
        for score in map(objective, curve if self.validate else ()):
            is_gain = score >= bar
            bar, waited = (score * (1 + self.config.min_gain), 0) if is_gain else (bar, waited + 1)
        return len(curve) >= self.config.epochs or waited >= self.config.patience

    def _train_epoch(self, steps: int, batches: Any, bar: "tqdm[Any]") -> Metrics:
        started, device = time.perf_counter(), self.options.device
        steps = math.ceil(min(from_all_ranks(steps)) * self.config.epoch_share)
        self.network.train()
        total = torch.zeros((), device=device)  # read once an epoch: reading waits for the GPU
        for step, batch in enumerate(islice(batches, steps), start=1):
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
                loss = self.loss_of(to_device(batch, device))
            loss.backward()
            total += loss.detach()
            self.progress.steps += 1
            self.optimiser.step(self._rate(len(self.progress.curve) + (step - 1) / steps))
            if (steps - step) % math.ceil(steps / SWEEPS_PER_EPOCH) == 0:
                self.optimiser.decay_large_tables()
                self._update_average()
            bar.update(len(self.progress.curve) + step / steps - bar.n)
        mean_loss = sum(from_all_ranks(total.item())) / world_size() / max(steps, 1)
        if not math.isfinite(mean_loss):
            raise NotFiniteError(
                f"{type(self.network).__name__}: the loss became {mean_loss} in epoch "
                f"{len(self.progress.curve) + 1} of stage {self.stage}. Lower learning_rate."
            )
        return {"loss": mean_loss, "seconds": time.perf_counter() - started}

    def _rate(self, epochs_done: float) -> float:
        config, done = self.config, epochs_done / self.config.epochs
        final = config.final_rate_share
        decay = 1 - (1 - final) * done if config.schedule == "linear" else final**done
        return config.learning_rate * decay * min(self.progress.steps / WARMUP_STEPS, 1)

    def _update_average(self) -> None:
        """Average over roughly the latest `averaging` share of the training so far."""
        share = 1 / (1 + self.config.averaging * self.progress.averages)
        self.progress.averages += 1
        for name, average in self.average.items():
            average.lerp_(self.weights[name], share)

    def _validate_epoch(self) -> Metrics:
        progress = self.progress
        epoch = len(progress.curve) + 1
        if self.validate is None:
            progress.best_epoch = epoch
            return {}
        current = _copy(self.weights) if self.average else {}
        self.network.load_state_dict(self.average or self.weights)
        self.network.eval()
        metrics = from_all_ranks(None if rank() else self.validate())[0]
        score = objective(metrics)
        if score >= progress.best_score:
            progress.best_epoch, progress.best_score = epoch, score
            self.best = _copy(self.weights)
        self.network.load_state_dict(current or self.weights)
        return metrics

    def _save(self) -> None:
        if self.checkpoint:
            groups = {"weights": self.weights, "average": self.average, "best": self.best}
            groups["optimiser"] = self.optimiser.tensors()
            save_checkpoint(self.checkpoint, groups, asdict(self.progress))
            self.options.on_checkpoint()

    def _resume(self) -> None:
        if not self.checkpoint or not self.checkpoint.exists():
            return
        try:
            groups, progress = load_checkpoint(self.checkpoint)
        except SafetensorError:  # starting again ends in the same weights
            return
        self.progress = Progress(**progress)
        self.network.load_state_dict(groups["weights"])
        self.optimiser.restore(groups.get("optimiser", {}))
        self.best = groups.get("best", {})
        for name, average in self.average.items():
            average.copy_(groups["average"][name])


def _copy(weights: Weights) -> Weights:
    return {name: tensor.clone() for name, tensor in weights.items()}
