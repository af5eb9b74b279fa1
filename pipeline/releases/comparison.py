"""Versions side by side, on events that none trained on, and the verdict on a challenger."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from models.data.local_time import cutoff_time
from models.device import prepare_process
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import Window
from models.ranking.recommender import Recommender
from models.registry import model_class
from pipeline.config.schema import Promotion
from pipeline.errors import InputError
from pipeline.releases.registry import Registry
from pipeline.runs.context import Night
from pipeline.scoring.bundle import load_stage, read_manifest
from pipeline.scoring.counts import NightCounts
from pipeline.scoring.intervals import bootstrap_mean, interval
from pipeline.scoring.policy import evaluation_policy
from pipeline.scoring.spread import measuring_device, spread_of
from pipeline.scoring.training_data import nights_data
from pipeline.scoring.user_metrics import ITEMS_LISTED, UserMetricsCache, measure

METRICS = ("ndcg", "recall", "unexpectedness", "far_hits")
FEW_LISTS = 5


class NotComparableError(InputError):
    pass


@dataclass(frozen=True)
class Comparison:
    since: datetime
    k: int
    users: int
    per_user: dict[str, dict[str, np.ndarray]]  # by label, then by metric
    items_listed: dict[str, int]

    def gap(self, label: str, other: str) -> tuple[float, float]:
        """The difference in NDCG, paired by user: its mean, and half the width of its interval."""
        return _interval(self.per_user[label]["ndcg"] - self.per_user[other]["ndcg"])

    def summary(self, baseline: str) -> dict[str, Any]:
        rows = {
            label: {name: _interval(v) for name, v in metrics.items() if not np.isnan(v).all()}
            | {"items": self.items_listed[label]}
            | ({} if label == baseline else {"gap": self.gap(label, baseline)})
            for label, metrics in self.per_user.items()
        }
        described = {"since": self.since.isoformat(), "k": self.k, "users": self.users}
        return described | {"baseline": baseline, "rows": rows}


def _interval(per_user: np.ndarray) -> tuple[float, float]:
    mean, half_width = interval([bootstrap_mean(per_user)])
    return mean, half_width or 0.0


def compare(night: Night, versions: dict[str, tuple[str, str]]) -> Comparison:
    """Measure versions, each a model and a number, under today's policy.

    The window runs from the latest cutoff of their `holdout` stages to the night's end, and each
    version's counts are made anew at its start.
    """
    config, registry = night.config, Registry(night.project)
    prepare_process(config.thread_count)
    with night.project.storage.scratch() as scratch:
        bundles = {label: registry.fetch(*each, scratch) for label, each in versions.items()}
        manifests = {label: read_manifest(bundle) for label, bundle in bundles.items()}
        since, policy = _latest_cutoff(manifests).astimezone(config.zone), evaluation_policy(config)
        exploring = (m for m in manifests.values() if model_class(m["model"]).gives_chances)
        if any("purs" not in each["trained"] for each in exploring):
            policy = replace(policy, discovery=0)  # one of them could not apply it
        evaluator = _evaluator(night, cutoff_time(since, config.zone))
        cache = UserMetricsCache(night, evaluator.window.start_time, policy)
        measured, ranked, device = {}, {}, measuring_device(config)
        for label, (model, version) in versions.items() if len(evaluator.truth) else ():
            if not (metrics := cache.get(model, version)):
                needs = manifests[label]["dependencies"]
                others = {name: registry.fetch(name, v, scratch) for name, v in needs.items()}
                stage = load_stage(bundles[label], "holdout", others)
                before, counter = evaluator.window.before, NightCounts(night)
                models = {m: each.recounted(before, counter) for m, each in stage.items()}
                recommender = Recommender({m: e.placed(device) for m, e in models.items()}, policy)
                ranked[label] = evaluator.ranked(recommender, [model])[model]
            measured[label] = metrics or {}
    measured |= measure(evaluator, ranked)
    per_user = {
        label: {name: metrics[f"{name}_at_{policy.k}"] for name in METRICS}
        for label, metrics in measured.items()
    }
    listed = {label: len(metrics[ITEMS_LISTED]) for label, metrics in measured.items()}
    return Comparison(since, policy.k, len(evaluator.truth), per_user, listed)


def _latest_cutoff(manifests: dict[str, dict[str, Any]]) -> datetime:
    for label, manifest in manifests.items():
        if manifest["cutoffs"]["holdout"] is None:
            raise NotComparableError(
                f"{label} was trained on a per-user split, which has no cutoff in time."
            )
    return max(datetime.fromisoformat(each["cutoffs"]["holdout"]) for each in manifests.values())


def _evaluator(night: Night, start_time: int) -> Evaluator:
    data, config = nights_data(night), night.config
    first = data.histories.count(data.histories.times < start_time)
    window = Window(data, first, data.histories.lengths, config.publish.exclude_seen, start_time)
    return Evaluator(window, config.evaluation.max_users, spread_of(night.project))


def judge_challenger(comparison: Comparison, settings: Promotion) -> tuple[bool, str]:
    """Whether the challenger wins, and why. It does unless it is clearly worse or collapsed."""
    users, listed = comparison.users, comparison.items_listed
    own, rival = listed.get("challenger", 0), listed.get("champion", 0)
    is_better = False
    if users < settings.min_users:
        reason = f"Too few users to tell ({users}; promotion.min_users is {settings.min_users})"
    else:
        gap, margin = comparison.gap("challenger", "champion")
        figures = f"NDCG@{comparison.k} {gap:+.4f} ± {margin:.4f}, on {users:,} users"
        if gap < -margin:
            return False, f"Significantly worse than the champion: {figures}."
        is_better = gap > margin
        standing = "Significantly better" if is_better else "Fresher, and not significantly worse"
        reason = f"{standing} than the champion: {figures}"
    # A barely trained champion lists items at random, and must not keep a good model out for ever.
    if own < settings.min_item_share * rival and (not is_better or own <= FEW_LISTS * comparison.k):
        return False, f"Collapsed onto {own:,} items, where the champion lists {rival:,}."
    return True, f"{reason}."
