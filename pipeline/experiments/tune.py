"""Bayesian search over a model's settings, on the validation window alone."""

import logging
from typing import Any

import mlflow
import optuna
import yaml
from optuna.samplers import TPESampler
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from models.base import Network
from models.config import ModelConfig, Range
from models.errors import NotFiniteError
from models.evaluation.metrics import objective
from models.registry import BLEND, FALLBACK
from models.training.stages import fit, size_of, validator
from pipeline.errors import InputError
from pipeline.experiments.setup import Setup, changed
from pipeline.releases.registry import Registry
from pipeline.runtime.places import Mirror

log = logging.getLogger(__name__)

RANDOM_TRIALS = 3  # before the sampler, and the pruner, start to use what was seen
UNPRUNED_EPOCHS = 2
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


def tune(setup: Setup, model: str, trials: int) -> dict[str, Any]:
    """Search until `trials` have finished, earlier runs' included. Returns the best settings."""
    base = setup.settings_of(model)
    if not len(setup.split.validation.rows):
        raise InputError("The validation window has no user to measure.\nRaise evaluation.days.")
    key = setup.key(model, base.model_dump(exclude_unset=True), setup.config.seed)
    with setup.night.project.locks.hold(f"tune-{key}"), setup.storage.scratch() as scratch:
        journals = Mirror(setup.storage.path(setup.night.key("tuning")), scratch)
        search = _Search(setup, model, base, key, journals)
        search.run(trials)
        if not search.study.get_trials(states=[TrialState.COMPLETE]):
            raise InputError(f"No trial of {model} ended with a finite loss.\nTry more --trials.")
        best = search.study.best_trial
    log.info("%s: trial %s is the best, with %.4f", model, best.number, best.value)
    return base.model_dump(mode="json", exclude_unset=True) | best.user_attrs["settings"]


def config_to_paste(setup: Setup, tuned: dict[str, dict[str, Any]]) -> str:
    """The whole `models` section as YAML, since pasting a part would drop the other models."""
    models = {
        name: given
        for name, settings in setup.config.model_settings.items()
        if (given := settings.model_dump(mode="json", exclude_unset=True))
        or name not in (FALLBACK, BLEND)
    }
    return yaml.safe_dump({"models": models | tuned}, sort_keys=False)


class _Search:
    def __init__(
        self, setup: Setup, model: str, base: ModelConfig, key: str, journals: Mirror
    ) -> None:
        self.setup, self.model, self.base, self.journals = setup, model, base, journals
        self.window = setup.split.validation
        sized = base.sized_for(size_of(self.window))
        self.start = {name: getattr(sized, name) for name in base.search_space}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal = journals.path / f"{model}-{key}.journal"
        journal.parent.mkdir(parents=True, exist_ok=True)
        self.study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(journal))),
            study_name=model,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(RANDOM_TRIALS, UNPRUNED_EPOCHS + 1),
            load_if_exists=True,
        )

    def run(self, trials: int) -> None:
        study, night = self.study, self.setup.night
        if not study.trials:
            study.enqueue_trial(self.start)  # so the result is never worse than the config
        for killed in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(killed.number, state=TrialState.FAIL)
            study.enqueue_trial(killed.params)
        name = f"{night.date} tune {self.model}"
        with Registry(night.project).open_run(name, study.user_attrs.get("run")) as run:
            study.set_user_attr("run", run.info.run_id)
            while (done := len(study.get_trials(states=FINISHED))) < trials:
                seed = self.setup.config.seed + done
                study.sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
                self._run_trial(study.ask())
                self.journals.push()
            if study.get_trials(states=[TrialState.COMPLETE]):
                mlflow.log_metric("objective", study.best_value, step=done)
                mlflow.log_dict(study.best_trial.user_attrs["settings"], "best.yaml")

    def _suggest(self, trial: optuna.Trial, name: str) -> Any:
        """Draw a value from the model's search space, widened to hold the config's value."""
        space, own = self.base.search_space[name], self.start[name]
        if not isinstance(space, Range):
            return trial.suggest_categorical(name, sorted({*space, own}))
        scale = own if space.relative else 1
        low, high = min(space.low * scale, own), max(space.high * scale, own)
        return float(f"{trial.suggest_float(name, low, high, log=space.log and low > 0):.3g}")

    def _run_trial(self, trial: optuna.Trial) -> None:
        settings = {name: self._suggest(trial, name) for name in self.start}
        trial.set_user_attr("settings", settings)
        with mlflow.start_run(run_name=f"trial {trial.number}", nested=True):
            mlflow.log_params(settings)
            try:
                value = self._objective(trial, changed(self.base, settings))
            except (optuna.TrialPruned, NotFiniteError) as stop:
                self.study.tell(trial, state=TrialState.PRUNED)
                outcome = "pruned" if isinstance(stop, optuna.TrialPruned) else "diverged"
                mlflow.set_tag("outcome", outcome)
            else:
                self.study.tell(trial, value)
                outcome = f"{value:.4f}"
                mlflow.log_metric("objective", value)
        log.info("%s trial %s: %s, with %s", self.model, trial.number, outcome, settings)

    def _objective(self, trial: optuna.Trial, config: ModelConfig) -> float:
        values: list[float] = []

        def report(stage: str, metrics: dict[str, float]) -> None:
            values.append(objective(metrics))
            mlflow.log_metrics(metrics, step=len(values))
            trial.report(values[-1], len(values))
            if trial.should_prune():
                raise optuna.TrialPruned

        options = self.setup.options(self.setup.config.seed, on_epoch=report)
        model = fit(self.model, config, self.window, options).model
        if isinstance(model, Network):
            return max(values)
        return objective(validator(model, self.window, options)())
