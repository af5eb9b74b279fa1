"""Measure each model's `holdout` stage on the test window, and register it with its run."""

import logging
from typing import Any

from models.registry import dependencies
from pipeline.releases.entries import Release
from pipeline.runs.context import Night
from pipeline.runs.results import EvaluateResult, Registered
from pipeline.runs.step import NightStep
from pipeline.scoring.counts import NightCounts, with_counts
from pipeline.scoring.policy import evaluation_policy
from pipeline.scoring.training_data import load_split

log = logging.getLogger(__name__)


class Evaluate(NightStep[EvaluateResult]):
    """Measure the models, log them to MLflow and register them."""

    name, result, version, spreads = "evaluate", EvaluateResult, 3, True

    def inputs(self, night: Night) -> Any:
        config = night.config
        return config.evaluation, config.publish.serendipity, config.mlflow.tracking_uri

    def is_intact(self, night: Night, result: EvaluateResult) -> bool:
        from pipeline.releases.registry import Registry

        # Weights in the night's folder have been trained since.
        unregistered = any(
            night.project.storage.find(night.key("models", name, "served"))
            for name in result.models
        )
        release = Release(night.date, result.versions)
        return not unregistered and Registry(night.project).has(release)

    def run(self, night: Night) -> EvaluateResult:
        from models.artifacts import load_model
        from models.device import prepare_process
        from models.evaluation.evaluator import Evaluator
        from models.evaluation.metrics import coverage, means
        from models.ranking.recommender import Recommender
        from pipeline.releases.registration import register, trained_weights
        from pipeline.scoring.spread import measuring_device, spread_of
        from pipeline.scoring.user_metrics import ITEMS_LISTED, UserMetricsCache, measure

        config, settings = night.config, night.config.model_settings
        prepare_process(config.thread_count)
        window, policy = load_split(night).test, evaluation_policy(config)
        evaluator = Evaluator(window, config.evaluation.max_users, spread_of(night.project))
        cache = UserMetricsCache(night, window.start_time, policy)
        with night.project.storage.scratch() as scratch:
            weights = {name: trained_weights(night, name, scratch) for name in settings}
            device = measuring_device(config)
            models = {name: load_model(at / "holdout", device) for name, at in weights.items()}
            models = with_counts(models, window.before, NightCounts(night))
            recommender, result = Recommender(models, policy), EvaluateResult(models={})
            ranked = evaluator.ranked(recommender, models) if len(evaluator.truth) else {}
            measured = measure(evaluator, ranked)
            # A version names the versions that it depends on, so those come first.
            for name in sorted(models, key=lambda m: len(dependencies(m, settings[m], settings))):
                per_user = measured.get(name, {})
                metrics = means({key: v for key, v in per_user.items() if key != ITEMS_LISTED})
                if ranked:
                    share = coverage(ranked[name], len(models[name].items))
                    metrics[f"coverage_at_{policy.k}"] = share
                metrics |= evaluator.label_metrics(models[name])
                if config.evaluation.split == "leave_one_out":
                    metrics |= evaluator.sampled_metrics(recommender, name, config.seed)
                metrics["test_users"] = len(evaluator.truth)
                version = register(night, name, weights[name], result.versions, metrics)
                cache.put(name, version, per_user)
                result.models[name] = Registered(version=version, metrics=metrics)
                shown = (key for key in (f"ndcg_at_{policy.k}", "auc") if key in metrics)
                headline = ", ".join(f"{key} {metrics[key]:.4f}" for key in shown)
                log.info("%s version %s: %s", name, version, headline or "no user to measure")
        return EvaluateResult(models={name: result.models[name] for name in settings})

    def summary(self, night: Night, result: EvaluateResult) -> str:
        users = max(each.metrics["test_users"] for each in result.models.values())
        return f"{len(result.models)} versions registered, and measured on {users:,.0f} users"
