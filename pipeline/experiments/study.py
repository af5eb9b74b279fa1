"""Models and ablations over seeds on one split. Each result is kept, so a study resumes."""

import logging
from dataclasses import replace
from itertools import islice
from pathlib import Path

import mlflow

from models.artifacts import load_model, save_model
from models.base import Model, Reranker
from models.config import ModelConfig
from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import click_shares, coverage
from models.purs.config import ABLATIONS
from models.ranking.recommender import Recommender
from models.registry import FALLBACK, dependencies
from models.training.stages import train_stages
from pipeline.errors import InputError
from pipeline.experiments.setting import Setting, changed
from pipeline.experiments.summary import Result, write_summary
from pipeline.releases.registry import Registry
from pipeline.scoring.intervals import Figure, auc_figure, mean_figure
from pipeline.scoring.policy import evaluation_policy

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
    folder = setting.night.project.storage.path(f"reports/{date}-study-{key}")
    write_summary(folder, results, setting.config.evaluation.k)
    with Registry(setting.night.project).open_run(f"{date} study"):
        mlflow.log_params({"models": models, "ablations": ablations, "seeds": seeds})
        mlflow.log_dict(setting.config.shareable(), "config.json")
        mlflow.log_artifacts(str(folder))
    return folder


class _Cells:
    """Trains and measures. A model takes another's candidates only if both are studied."""

    def __init__(self, setting: Setting, models: list[str]) -> None:
        self.setting, self.night, self.storage = (
            setting,
            setting.night,
            setting.night.project.storage,
        )
        self.others = {*models, FALLBACK}
        self.evaluator = Evaluator(setting.split.test, setting.config.evaluation.max_users)

    def result(self, label: str, name: str, config: ModelConfig, seed: int) -> Result:
        through_purs = "purs" in config.members(self.others)
        serendipity = self.setting.config.publish.serendipity if through_purs else 0
        others = dependencies(name, config, self.others)[1:]
        needed = {name: config} | {each: self.setting.settings_of(each) for each in others}
        keys = [self._key(*each, seed) for each in needed.items()]
        digest = self.setting.key(keys, serendipity)
        file = self.night.key("study", f"{digest}.json")
        with self.night.project.locks.hold(f"study-{digest}"):
            if not self.storage.find(file):
                log.info("study: %s, seed %s", label, seed)
                folders = {each: self._trained(each, given, seed) for each, given in needed.items()}
                models = {each: self._stage(key, "holdout") for each, key in folders.items()}
                figures = self._measure(name, models, serendipity)
                base_auc = isinstance(models[name], Reranker)
                content = {"figures": figures, "base_auc": base_auc}
                training = self.storage.read_json(f"{folders[name]}/training.json")
                self.storage.write_json(file, training | content)
        stored = self.storage.read_json(file)
        figures = {metric: Figure(*each) for metric, each in stored["figures"].items()}
        return Result(figures, stored["curve"], stored["base_auc"])

    def _key(self, name: str, config: ModelConfig, seed: int) -> str:
        members = config.members(self.others)
        keys = [self._key(each, self.setting.settings_of(each), seed) for each in members]
        return self.setting.key(name, config.model_dump(exclude_unset=True), seed, keys)

    def _trained(self, name: str, config: ModelConfig, seed: int) -> str:
        """The key of the folder that holds the model's stages, which are trained if need be."""
        digest = self._key(name, config, seed)
        key = self.night.key("study", f"{name}-{digest}")
        with self.night.project.locks.hold(f"study-{name}-{digest}"):
            if not self.storage.find(f"{key}/training.json"):
                folder = self.storage.path(key)
                members = {each: self._fitted(each, seed) for each in config.members(self.others)}
                options = self.setting.options(seed, checkpoints=folder / "checkpoints")
                all_stages = train_stages(name, config, self.setting.split, options, members)
                stages = list(islice(all_stages, 2))  # a study serves nothing
                for stage in stages:
                    save_model(name, stage.model, folder / stage.name)
                self.storage.write_json(
                    f"{key}/training.json", {"format": FORMAT, "curve": stages[0].curve}
                )
                self.storage.delete(f"{key}/checkpoints")
        return key

    def _stage(self, key: str, stage: str) -> Model:
        return load_model(self.storage.path(f"{key}/{stage}"))

    def _fitted(self, name: str, seed: int) -> Model:
        return self._stage(self._trained(name, self.setting.settings_of(name), seed), "fit")

    def _measure(
        self, name: str, models: dict[str, Model], serendipity: float
    ) -> dict[str, Figure]:
        evaluator, k = self.evaluator, self.setting.config.evaluation.k
        policy = replace(evaluation_policy(self.setting.config), serendipity=serendipity)
        items = evaluator.ranked(Recommender(models, policy), [name])[name]
        per_user = evaluator.per_user(items, surprise=True)
        figures = {metric: mean_figure(each) for metric, each in per_user.items()}
        figures[f"coverage_at_{k}"] = Figure(coverage(items, len(models[name].items)), [])
        if estimates := evaluator.estimates(models[name]):
            figures["auc"] = auc_figure(estimates)
            figures["click_share_at_10"] = mean_figure(click_shares(10, *estimates))
        return figures
