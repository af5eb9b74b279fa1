"""PURS, its baselines and its ablations, through `nightrec tune` and `nightrec study`.

Rows: `tune` rewrites tuned.yaml from ML-100K's validation rows; `ml-100k` and `ml-1m` study with
it. The projects are kept in .benchmarks/, so all three resume.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import yaml

from benchmarks.datasets import KEPT, data_folder
from models.purs.config import ABLATIONS
from pipeline.config import load_config
from pipeline.experiments.setup import Setup
from pipeline.experiments.study import study
from pipeline.experiments.summary import TABLE
from pipeline.experiments.tune import tune
from pipeline.night import run_night
from pipeline.onboarding.demo.movielens import MOVIELENS
from pipeline.project import Project

TUNED = Path(__file__).with_name("tuned.yaml")
MODELS = ["purs", "din", "deepfm", "wide_deep", "pnn", "spr", "auralist", "dpp", "hom_lin"]
TRIALS = 8
SEEDS = {"ml-100k": 3, "ml-1m": 1}
# An epoch of ML-1M has ten times the steps, and weight decay acts at every step.
ML_1M_EPOCHS, ML_1M_DECAY_SHARE = 3, 0.1


def setup_of(name: str, models: dict[str, Any]) -> Setup:
    folder = KEPT / name
    folder.mkdir(parents=True, exist_ok=True)
    config = MOVIELENS[name].config(data_folder() / name)
    if name == "ml-1m":
        config["events"]["path"] = str(_in_order(folder / "ratings.parquet"))
    config |= {
        "models": models,
        "evaluation": {"split": "user_fraction"},
        "threads": torch.get_num_threads(),
    }
    (folder / "nightrec.yaml").write_text(yaml.safe_dump(config))
    return Setup(run_night(Project(load_config(folder / "nightrec.yaml")), mode="data"))


def _in_order(file: Path) -> Path:
    """The ordered file's positions as seconds, since a night needs a time column."""
    if not file.exists():
        ratings = pd.read_csv(data_folder() / "ml-1m/ratings_in_order.csv")
        ratings.assign(position=ratings["position"] + 1_000_000_000).to_parquet(file, index=False)
    return file


def tuned_for(name: str) -> dict[str, Any]:
    models: dict[str, Any] = yaml.safe_load(TUNED.read_text())
    for settings in models.values():
        if name == "ml-1m" and "weight_decay" in settings:
            settings["weight_decay"] *= ML_1M_DECAY_SHARE
            settings["epochs"] = ML_1M_EPOCHS
    return models


def table(rows: list[str]) -> Iterator[list[object]]:
    for name in rows or SEEDS:
        if name == "tune":
            setup = setup_of("ml-100k", {})
            TUNED.write_text(yaml.safe_dump({each: tune(setup, each, TRIALS) for each in MODELS}))
            continue
        folder = study(setup_of(name, tuned_for(name)), MODELS, list(ABLATIONS), SEEDS[name])
        for line in (folder / TABLE).read_bytes().decode().splitlines():
            if line.startswith("|"):
                yield list(line.strip("| ").split(" | "))
        yield [f"The plot and the curves are in {folder}."]
