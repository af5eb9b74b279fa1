"""Measure each model's `holdout` stage on the test window, and register it with its run."""

import logging
from typing import Any

from models.registry import BLEND
from pipeline.fingerprints import code_version, fingerprint
from pipeline.night import Night, Record
from pipeline.step5_train import trained_folder

log = logging.getLogger(__name__)


def inputs(night: Night) -> Any:
    config = night.config
    trained = {name: night.done("train", name) for name in config.model_settings}
    weights = {name: (record["fingerprint"], record["weights"]) for name, record in trained.items()}
    rules = config.publish.k, config.publish.serendipity
    return weights, config.evaluation.model_dump(), rules, config.name, config.mlflow.tracking_uri


def run(night: Night) -> Record:
    from models.evaluation.measure import Judge
    from models.training.device import prepare_process
    from pipeline.lists.bundle import Bundle, write_bundle
    from pipeline.lists.training_data import load_split
    from pipeline.registry.tracking import Registry

    config, k = night.config, night.config.evaluation.k
    prepare_process(config.thread_count)
    judge = Judge(load_split(night).test, config.evaluation.max_users)
    registry = Registry(night.project)
    trained = {name: trained_folder(night, name) for name in config.model_settings}
    results = {}
    for name in config.model_settings:
        manifest = _manifest(night, name)
        with night.project.store.scratch() as scratch:
            folder = scratch / "bundle"
            write_bundle(folder, manifest, trained)
            ranker = Bundle.load(folder, "holdout").ranker
            metrics = judge.lists(ranker, k) | judge.labels(ranker.model)
            if config.evaluation.split == "leave_one_out":
                metrics |= judge.sampled_lists(ranker, k, config.seed)
            metrics["test_users"] = len(judge.truth)
            identity = fingerprint(manifest, config.evaluation.model_dump())
            version = registry.register(night, name, identity, folder, metrics)
        results[name] = {"version": version, "metrics": metrics}
        shown = (key for key in (f"ndcg_at_{k}", "auc") if key in metrics)
        headline = ", ".join(f"{key} {metrics[key]:.4f}" for key in shown)
        log.info("%s version %s: %s", name, version, headline or "no user to measure")
    return {"models": results, "files": registry.local_files}


def _manifest(night: Night, name: str) -> dict[str, Any]:
    from models.lineup import needed_by

    config = night.config
    needed = needed_by(name, config.model_settings[name], config.model_settings)
    records = {each: night.done("train", each) for each in needed}
    return {
        "model": name,
        "serendipity": config.publish.serendipity if name == BLEND else 0,
        "k": config.publish.k,
        "exclude_seen": config.publish.exclude_seen,
        "date": str(night.date),
        "split": config.evaluation.split,
        "cutoffs": {stage: each["cutoff"] for stage, each in records[name]["stages"].items()},
        "trained": {each: [r["fingerprint"], r["weights"]] for each, r in records.items()},
        "lineage": records[name]["lineage"],
        "code_version": code_version(),
    }
