"""Check a challenger's `served` weights, which are published, against its measured `holdout`.

`served` has trained on the test window, so its figure there is no measure of quality and is not
recorded. It can only show a fault: having seen the answers, it should not do much worse.
"""

from functools import cache, partial

import numpy as np

from models.artifacts import load_model
from models.data.vocabulary import UNKNOWN
from models.device import prepare_process
from models.errors import NotFiniteError
from models.evaluation.evaluator import Evaluator
from models.ranking.recommender import Recommender
from pipeline.config.schema import Promotion
from pipeline.releases.comparison import FEW_LISTS
from pipeline.releases.entries import Release
from pipeline.releases.registry import Registry
from pipeline.runs.context import Night
from pipeline.scoring.counts import NightCounts, with_counts
from pipeline.scoring.intervals import bootstrap_mean, interval
from pipeline.scoring.policy import evaluation_policy
from pipeline.scoring.spread import measuring_device, spread_of
from pipeline.scoring.training_data import load_split

USERS = 2000  # enough to see a fault, and quick
TOLERATED_LOSS = 0.25  # of the NDCG of `holdout`


def fault_in_served(night: Night, challenger: Release) -> str | None:
    """Why the release's `served` stages must not score a night, if there is a reason."""
    config, registry = night.config, Registry(night.project)
    prepare_process(config.thread_count)
    window, policy = load_split(night).test, evaluation_policy(config)
    evaluator, device = Evaluator(window, USERS, spread_of(night.project)), measuring_device(config)
    if not len(evaluator.truth):
        return None
    lists = {}
    with night.project.storage.scratch() as scratch:
        folders = {m: registry.fetch(m, v, scratch) / m for m, v in challenger.versions.items()}
        holdout = {m: load_model(at / "holdout", device) for m, at in folders.items()}
        counted = cache(partial(NightCounts(night), window.before))
        holdout = with_counts(holdout, window.before, counter := lambda _, days: counted(days))
        # With the same counts, only the weights differ.
        served = {
            m: load_model(at / "served").recounted(window.before, counter).placed(device)
            for m, at in folders.items()
        }
    for stage, models in (("holdout", holdout), ("served", served)):
        try:
            lists[stage] = evaluator.ranked(Recommender(models, policy), models)
        except NotFiniteError as error:
            return f"Its {stage} weights are faulty: {error}"
    for model in folders:
        pair = lists["holdout"][model], lists["served"][model]
        if fault := _fault(evaluator, *pair, config.promotion):
            return f"The served weights of {model} {fault}."
    return None


def _fault(
    evaluator: Evaluator, holdout: np.ndarray, served: np.ndarray, settings: Promotion
) -> str | None:
    k = holdout.shape[1]
    measured, own = (len(np.unique(each[each != UNKNOWN])) for each in (holdout, served))
    if own < settings.min_item_share * measured and own <= FEW_LISTS * k:
        return f"collapsed onto {own:,} items, where its holdout stage lists {measured:,}"
    if len(holdout) < settings.min_users:
        return None
    before, after = (evaluator.per_user(each, False)[f"ndcg_at_{k}"] for each in (holdout, served))
    gap, margin = interval([bootstrap_mean(after - before)])
    if -gap > max(margin or 0, TOLERATED_LOSS * before.mean()):
        return (
            f"do worse than its holdout stage on events that they trained on: NDCG@{k} "
            f"{after.mean():.4f} against {before.mean():.4f}, on {len(served):,} users"
        )
    return None
