"""Models and ablations over seeds on one split. Each result is kept, so a study resumes."""

import logging
import shutil
from itertools import islice
from pathlib import Path
from typing import Any

import mlflow

from models.base import Model, Reranker
from models.config import ModelConfig
from models.evaluation.measure import Judge
from models.evaluation.metrics import click_shares, coverage
from models.lineup import needed_by, ranker_for
from models.purs.config import ABLATIONS
from models.registry import FALLBACK
from models.store import load_model, save_model
from models.training.stages import train_stages
from pipeline.errors import InputError
from pipeline.experiments.intervals import Figure, auc_figure, mean_figure
from pipeline.experiments.setting import Setting, changed
from pipeline.experiments.summary import Result, write_summary
from pipeline.files import read_json, write_json
from pipeline.registry.tracking import Registry

log = logging.getLogger(__name__)

FORMAT = 1


def study(setting: Setting, models: list[str], ablations: list[str], seeds: int) -> Path:
    """Returns the folder that holds the table, its figures as CSV, and the plot."""
    if not len(setting.split.test.rows):
        raise InputError("The test window has no user to measure.\nRaise evaluation.days.")
    variants = {name: (name, setting.settings_of(name)) for name in models}
    for name in ablations:
        variants[f"purs {name}"] = "purs", changed(setting.settings_of("purs"), ABLATIONS[name])
    cells, first = _Cells(setting, models), setting.config.seed
    results = {
        label: [cells.result(label, *variant, seed) for seed in range(first, first + seeds)]
        for label, variant in variants.items()
    }
    date, key = setting.night.date, setting.key(variants, first, seeds, setting.config.publish)
    folder = setting.config.home_path / "reports" / f"{date}-study-{key}"
    write_summary(folder, results, setting.config.evaluation.k)
    with Registry(setting.night.project).open_run(f"{date} study"):
        mlflow.log_params({"models": models, "ablations": ablations, "seeds": seeds})
        mlflow.log_dict(setting.config.shareable(), "config.json")
        mlflow.log_artifacts(str(folder))
    return folder


class _Cells:
    """A model leans on another, as PURS does on SSE-PT's shortlist, only if both are studied."""

    def __init__(self, setting: Setting, models: list[str]) -> None:
        self.setting, self.folder = setting, setting.folder("study")
        self.others = {*models, FALLBACK}
        self.judge = Judge(setting.split.test, setting.config.evaluation.max_users)

    def result(self, label: str, name: str, config: ModelConfig, seed: int) -> Result:
        through_purs = "purs" in config.members(self.others)
        serendipity = self.setting.config.publish.serendipity if through_purs else 0
        leaned_on = needed_by(name, config, self.others)[1:]
        needed = {name: config} | {each: self.setting.settings_of(each) for each in leaned_on}
        keys = [self._key(*each, seed) for each in needed.items()]
        file = self.folder / f"{self.setting.key(keys, serendipity)}.json"
        with self.setting.night.project.store.lock(f"study-{file.stem}"):
            if not file.exists():
                log.info("study: %s, seed %s", label, seed)
                folders = {each: self._trained(each, given, seed) for each, given in needed.items()}
                models = {each: load_model(path / "holdout") for each, path in folders.items()}
                figures = self._measure(name, models, serendipity)
                base_auc = isinstance(models[name], Reranker)
                content = {"figures": figures, "base_auc": base_auc}
                write_json(file, read_json(folders[name] / "training.json") | content)
        stored = read_json(file)
        figures = {metric: Figure(*each) for metric, each in stored["figures"].items()}
        return Result(figures, stored["curve"], stored["base_auc"])

    def _key(self, name: str, config: ModelConfig, seed: int) -> str:
        members = config.members(self.others)
        keys = [self._key(each, self.setting.settings_of(each), seed) for each in members]
        return self.setting.key(name, config.model_dump(exclude_unset=True), seed, keys)

    def _trained(self, name: str, config: ModelConfig, seed: int) -> Path:
        folder = self.folder / f"{name}-{self._key(name, config, seed)}"
        with self.setting.night.project.store.lock(f"study-{folder.name}"):
            if not (folder / "training.json").exists():
                members = {each: self._fitted(each, seed) for each in config.members(self.others)}
                run = self.setting.run(seed, checkpoints=folder / "checkpoints")
                all_stages = train_stages(name, config, self.setting.split, run, members)
                stages = list(islice(all_stages, 2))  # a study serves nothing
                for stage in stages:
                    save_model(name, stage.model, folder / stage.name)
                write_json(folder / "training.json", {"format": FORMAT, "curve": stages[0].curve})
                shutil.rmtree(folder / "checkpoints", ignore_errors=True)
        return folder

    def _fitted(self, name: str, seed: int) -> Model[Any]:
        return load_model(self._trained(name, self.setting.settings_of(name), seed) / "fit")

    def _measure(
        self, name: str, models: dict[str, Model[Any]], serendipity: float
    ) -> dict[str, Figure]:
        judge, k = self.judge, self.setting.config.evaluation.k
        ranker = ranker_for(name, models, judge.window.exclude_seen, serendipity=serendipity)
        items = judge.ranked(ranker, k)
        per_user = judge.per_user(items, surprise=True)
        figures = {metric: mean_figure(each) for metric, each in per_user.items()}
        figures[f"coverage_at_{k}"] = Figure(coverage(items, len(ranker.model.items)), [])
        if estimates := judge.estimates(ranker.model):
            figures["auc"] = auc_figure(estimates)
            figures["click_share_at_10"] = mean_figure(click_shares(10, *estimates))
        return figures
