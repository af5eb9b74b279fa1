"""Train one model's three stages. A training that was killed resumes from its last epoch."""

import logging
import os
import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from models.data.local_time import cutoff_instant
from pipeline.config import Config, load_config
from pipeline.config.own_models import own_model_digest
from pipeline.project import Project
from pipeline.releases.warm_start import base_release, plan_start, settled
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import files_fingerprint, fingerprint
from pipeline.runs.results import SequencesResult, TrainResult, ValidateResult
from pipeline.runs.step import NightStep
from pipeline.runtime.logs import log_to_stderr
from pipeline.runtime.places import Mirror
from pipeline.scoring.counts import NightCounts
from pipeline.scoring.training_data import load_split, snapshots_content, with_catalogue

if TYPE_CHECKING:
    import torch

    from models.base import Model

log = logging.getLogger("pipeline.steps.train")  # also where torchrun runs this as __main__

# With fewer, a second process costs more than it saves; with more, too much memory.
SIDE_BY_SIDE_EVENTS = 100_000, 5_000_000


class Train(NightStep[TrainResult]):
    """Train every model, or the one named."""

    name, result, version = "train", TrainResult, 7
    model: str

    @classmethod
    def instances(cls, config: Config) -> list[Self]:
        return [cls(name) for name in config.model_settings]

    def needs_models(self, config: Config) -> list[str]:
        return config.model_settings[self.model].base_models(config.model_settings)

    def wants_gpu(self, config: Config) -> bool:
        return self.model in config.networks

    def share_of_cores(self, night: Night) -> int | None:
        """Small batches gain little from a second thread, so the networks train side by side."""
        from joblib import cpu_count

        from models.device import scoring_device

        config, fewest, most = night.config, *SIDE_BY_SIDE_EVENTS
        is_alone = config.airflow.kubernetes or config.training.processes > 1
        shares = (
            self.wants_gpu(config)
            and not (is_alone or config.thread_count)
            and 1 < len(config.networks) <= cpu_count()
            and fewest <= night.result(ValidateResult).events <= most
            and scoring_device(config.device).type == "cpu"
        )
        return cpu_count() // len(config.networks) if shares else None

    def threads(self, night: Night) -> int | None:
        # On a small log a second thread gains nothing, and on a busy machine it costs much.
        is_small = night.result(ValidateResult).events < SIDE_BY_SIDE_EVENTS[0]
        return night.threads or night.config.thread_count or (1 if is_small else None)

    def inputs(self, night: Night) -> Any:
        config = night.config
        return (
            config.model_settings[self.model].model_dump(exclude_unset=True),
            config.evaluation.model_dump(exclude={"k", "max_users"}, exclude_defaults=True),
            config.training,
            (config.publish.exclude_seen, config.seed, config.device, config.threads),
        )

    def rerun_key(self, night: Night) -> Any:
        code = own_model_digest(night.config, self.model)
        return snapshots_content(night.project), base_release(night), code

    def is_intact(self, night: Night, result: TrainResult) -> bool:
        from pipeline.releases.registration import has_weights

        return has_weights(night, self.model)

    def run(self, night: Night) -> TrainResult:
        from models.device import choose_device, prepare_process, scoring_device
        from models.training.distributed import torchrun

        config, storage = night.config, night.project.storage
        prepare_process(self.threads(night))
        device = (choose_device if self.wants_gpu(config) else scoring_device)(config.device)
        checkpoints = night.key("checkpoints", self.model)
        storage.delete(night.key("models", self.model))
        if night.force:
            storage.delete(checkpoints)
        if config.training.processes > 1 and self.wants_gpu(config):
            arguments = config.file, night.date, self.model, int(night.is_backfill)
            torchrun(config.training.processes, device, [__name__, *map(str, arguments)])
            result = night.result(TrainResult, self.model)
        else:
            result = self.train(night, device)
        storage.delete(checkpoints)
        return result

    def summary(self, night: Night, result: TrainResult) -> str:
        if result.lineage.get("may_be_kept") and result.lineage["start"] != "cold":
            return f"kept the ranker of {result.lineage['cold_date']}, with tonight's counts"
        clicks, parts = night.result(ValidateResult).clicks, [""]
        if epochs := [f"{name} {e['epochs']}" for name, e in result.stages.items() if e["epochs"]]:
            parts.append(f"epochs: {', '.join(epochs)}")
        if shares := result.stages["served"].get("importance"):
            leading = sorted(shares, key=shares.get, reverse=True)[:3]
            parts.append(f"{len(shares)} features, led by {', '.join(leading)}")
        return f"learned from {clicks:,} clicks, on {result.device}{'; '.join(parts)}"

    def train(self, night: Night, device: "torch.device") -> TrainResult:
        """Train and store the stages. Under torchrun every rank runs this, and the first stores."""
        with night.project.storage.scratch() as scratch:
            return self._train(night, device, scratch)

    def _train(self, night: Night, device: "torch.device", scratch: Path) -> TrainResult:
        from models.artifacts import load_model, save_model
        from models.device import idle_gpu
        from models.training.distributed import rank
        from models.training.stages import train_stages
        from models.training.trainer import TrainingOptions
        from pipeline.releases.registration import trained_weights

        config, storage, name = night.config, night.project.storage, self.model
        data = night.result(SequencesResult).fingerprint
        setup = fingerprint(self.version, data, self.inputs(night), self.rerun_key(night))
        checkpoints = Mirror(storage.path(night.key("checkpoints", name, setup)), scratch)
        stored = Mirror(storage.path(night.key("models", name)), scratch, pull=False)
        options = TrainingOptions(
            seed=config.seed,
            device=device,
            exclude_seen=config.publish.exclude_seen,
            checkpoints=checkpoints.path,
            on_checkpoint=checkpoints.push,
            show_progress=not rank(),
            on_epoch=_log_epoch,
            counter=NightCounts(night),
        )
        split, folder = load_split(night), stored.path
        warning = idle_gpu(config.device) if self.wants_gpu(config) else None
        for note in (notes := [*split.notes, *filter(None, [warning])]):
            log.warning(note)
        weights = {m: trained_weights(night, m, scratch) for m in self.needs_models(config)}

        def base(stage: str) -> "dict[str, Model]":
            return {each: load_model(at / stage, device) for each, at in weights.items()}

        warm, lineage = plan_start(night, name, split)
        settings = config.model_settings[name]
        stages: dict[str, dict[str, Any]] = {}
        for stage, end in zip(
            train_stages(name, settings, split, options, base, warm),
            (split.validation.start_time, split.test.start_time, night.end_time),
            strict=True,
        ):
            if not rank():
                # Only `served` keeps its counts, with which a version predicts by itself.
                model = (
                    with_catalogue(night.project, stage.model)
                    if stage.name == "served"
                    else stage.model.with_counts(None)
                )
                save_model(name, model, folder / stage.name)
            cutoff = None if end is None else cutoff_instant(end, config.zone).isoformat()
            stages[stage.name] = {"cutoff": cutoff, "epochs": stage.epochs, "curve": stage.curve}
            stages[stage.name] |= stage.findings
        for unused in (each for each in weights if each not in stage.model.base_weights):
            notes.append(
                f"The {name} leaves {unused} out, which did not improve the held-out lists."
            )
            log.info(notes[-1])
        stored.push()
        return TrainResult(
            weights=files_fingerprint(folder.glob("*/*")),
            settings=stage.model.settings(),
            device=str(device),
            stages=stages,
            lineage=settled(stages["fit"]) | lineage,
            notes=notes,
        )


def _log_epoch(stage: str, metrics: dict[str, float]) -> None:
    # A terminal has the progress bar; a task log gets a line an epoch.
    if not sys.stderr.isatty():
        figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        log.info("%s: %s", stage, figures)


def _run_rank(config_file: str, day: str, model: str, backfill: str) -> None:
    from models.device import choose_device, prepare_process
    from models.training.distributed import process_group, rank

    prepare_process(int(os.environ["OMP_NUM_THREADS"]))  # this rank's share
    project = Project(load_config(config_file))
    night = Night(project, date.fromisoformat(day), backfill=backfill == "1")
    with process_group(choose_device(night.config.device)) as device:
        log_to_stderr(logging.ERROR if rank() else logging.INFO)
        result = Train(model).train(night, device)
        if not rank():
            night.save(result, model)  # with no fingerprint, so it does not count as done yet


if __name__ == "__main__":
    _run_rank(*sys.argv[1:])
