"""Compare models and ablations over seeds on one split. A study that was stopped resumes."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import mlflow

from models.artifacts import save_model
from models.base import Model, Reranker
from models.config import ModelConfig
from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import click_shares, coverage
from models.purs.config import ABLATIONS
from models.ranking.recommender import Recommender
from models.registry import FALLBACK, dependencies
from models.training.stages import train_stages
from pipeline.config.own_models import own_model_digest
from pipeline.errors import InputError
from pipeline.experiments.setup import Setup, changed, stored_model
from pipeline.experiments.summary import Measurement, write_summary
from pipeline.releases.registry import Registry
from pipeline.runtime.places import Mirror, Place, fetched
from pipeline.scoring.intervals import Statistic, bootstrap_auc, bootstrap_mean
from pipeline.scoring.policy import evaluation_policy

log = logging.getLogger(__name__)


def study(setup: Setup, models: list[str], ablations: list[str], seeds: int) -> Place:
    """Run the study, and return the folder that holds its table, CSV files and plot."""
    config, date = setup.config, setup.night.date
    if not len(setup.split.test.rows):
        raise InputError("The test window has no user to measure.\nRaise evaluation.days.")
    variants = {name: (name, setup.settings_of(name)) for name in models}
    for name in ablations:
        variants[f"purs {name}"] = "purs", changed(setup.settings_of("purs"), ABLATIONS[name])
    evaluator, studied = Evaluator(setup.split.test, config.evaluation.max_users), set(models)
    runs = [_Seed(setup, evaluator, studied | {FALLBACK}, config.seed + n) for n in range(seeds)]
    results = {
        label: [run.measure(label, *variant) for run in runs] for label, variant in variants.items()
    }
    key = f"reports/{date}-study-{setup.key(variants, config.seed, seeds, config.publish)}"
    write_summary(setup.storage, key, results, config.evaluation.k)
    with Registry(setup.night.project).open_run(f"{date} study"):
        mlflow.log_params({"models": models, "ablations": ablations, "seeds": seeds})
        mlflow.log_dict(config.shareable(), "config.json")
        with setup.storage.scratch() as scratch:
            mlflow.log_artifacts(str(fetched(setup.storage.path(key), scratch)))
    return setup.storage.path(key)


@dataclass(frozen=True)
class _Seed:
    """Trains and measures models with one seed, and stores each training and measurement."""

    setup: Setup
    evaluator: Evaluator
    studied: set[str]  # a model takes another's candidates only if both are studied
    seed: int

    def measure(self, label: str, name: str, config: ModelConfig) -> Measurement:
        setup, through_purs = self.setup, "purs" in config.base_models(self.studied)
        serendipity = setup.config.publish.serendipity if through_purs else 0
        others = dependencies(name, config, self.studied)[1:]
        needed = {name: config} | {each: setup.settings_of(each) for each in others}
        digest = setup.key([self._digest(*each) for each in needed.items()], serendipity)
        key = setup.night.key("study", f"{digest}.json")
        with setup.night.project.locks.hold(f"study-{digest}"):
            if not setup.storage.read_json(key):
                log.info("study: %s, seed %s", label, self.seed)
                models = {each: self._load(each, c, "holdout") for each, c in needed.items()}
                training = setup.storage.read_json(f"{self._train(name, config)}/training.json")
                statistics = self._statistics(name, models, serendipity)
                found = {"figures": statistics, "base_auc": isinstance(models[name], Reranker)}
                setup.storage.write_json(key, training | found)
        return Measurement.model_validate(setup.storage.read_json(key))

    def _digest(self, name: str, config: ModelConfig) -> str:
        base = [
            self._digest(m, self.setup.settings_of(m))
            for m in config.base_models(sorted(self.studied))
        ]
        code = own_model_digest(self.setup.config, name)
        return self.setup.key(name, config.model_dump(exclude_unset=True), self.seed, base, code)

    def _load(self, name: str, config: ModelConfig, stage: str) -> Model:
        return stored_model(self.setup.storage, f"{self._train(name, config)}/{stage}")

    def _load_all(self, names: list[str], stage: str) -> dict[str, Model]:
        return {name: self._load(name, self.setup.settings_of(name), stage) for name in names}

    def _train(self, name: str, config: ModelConfig) -> str:
        """Train the model unless that has been done, and return the key of its stages' folder."""
        setup, digest = self.setup, self._digest(name, config)
        key = setup.night.key("study", f"{name}-{digest}")
        with (
            setup.night.project.locks.hold(f"study-{name}-{digest}"),
            setup.storage.scratch() as scratch,
        ):
            if not setup.storage.read_json(f"{key}/training.json"):
                folder, names = (
                    Mirror(setup.storage.path(key), scratch),
                    config.base_models(sorted(self.studied)),
                )
                base = partial(self._load_all, names)
                options = setup.options(
                    self.seed, checkpoints=folder.path / "checkpoints", on_checkpoint=folder.push
                )
                all_stages = train_stages(name, config, setup.split, options, base)
                stages = list(islice(all_stages, 2))  # a study serves nothing
                for stage in stages:
                    save_model(name, stage.model, folder.path / stage.name)
                folder.push()
                training = {"format": 1, "curve": stages[0].curve}
                setup.storage.write_json(f"{key}/training.json", training)
                setup.storage.delete(f"{key}/checkpoints")
        return key

    def _statistics(
        self, name: str, models: dict[str, Model], serendipity: float
    ) -> dict[str, Statistic]:
        policy = replace(evaluation_policy(self.setup.config), discovery=serendipity)
        items = self.evaluator.ranked(Recommender(models, policy), [name])[name]
        per_user = self.evaluator.per_user(items, surprise=True)
        found = {metric: bootstrap_mean(each) for metric, each in per_user.items()}
        found[f"coverage_at_{policy.k}"] = Statistic(coverage(items, len(models[name].items)), [])
        if estimates := self.evaluator.estimates(models[name]):
            found["auc"] = bootstrap_auc(estimates)
            found["click_share_at_10"] = bootstrap_mean(click_shares(10, *estimates))
        return found
