"""Versions side by side, on events that none trained on, and the verdict on a challenger."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np

from models.data.vocabulary import UNKNOWN
from models.evaluation.measure import Judge
from models.evaluation.splits import Window
from models.rules import ListRules
from models.training.device import prepare_process
from pipeline.config.schema import Promotion
from pipeline.errors import InputError
from pipeline.experiments.intervals import interval, mean_figure
from pipeline.lists.bundle import Bundle, read_manifest
from pipeline.lists.training_data import load_data
from pipeline.project import Project
from pipeline.registry.tracking import Registry
from pipeline.tables.declarations import SEQUENCES

METRICS = ("ndcg", "recall", "unexpectedness")
FEW_LISTS = 5


class Entrant(NamedTuple):
    model: str
    version: str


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
        """In NDCG, paired by user: the mean, and half the width of its interval."""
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
    mean, half_width = interval([mean_figure(per_user)])
    return mean, half_width or 0.0


def compare(project: Project, day: date, entrants: dict[str, Entrant]) -> Comparison:
    """The `holdout` stages, from the latest of their cutoffs to the end of the day."""
    config, registry = project.config, Registry(project)
    prepare_process(config.thread_count)
    k, exclude_seen = config.evaluation.k, config.publish.exclude_seen
    with project.store.scratch() as scratch:
        folders = {
            label: registry.fetch_bundle(*entrant, scratch / str(place))
            for place, (label, entrant) in enumerate(entrants.items())
        }
        cutoffs = [read_manifest(folder)["cutoffs"]["holdout"] for folder in folders.values()]
        if None in cutoffs:
            raise NotComparableError(
                f"{list(entrants)[cutoffs.index(None)]} was trained on a per-user split, which has "
                "no cutoff in time."
            )
        since = max(map(datetime.fromisoformat, cutoffs))
        data = load_data(project, project.store.files(SEQUENCES).only(date=day))
        histories, start = data.histories, int(since.timestamp())
        first = histories.count(histories.times < start)
        window = Window(data, first, histories.lengths, exclude_seen, start)
        judge, per_user, listed = Judge(window, config.evaluation.max_users), {}, {}
        for label, folder in folders.items() if len(judge.truth) else ():
            ranker = Bundle.load(folder, "holdout", ListRules(k, exclude_seen)).ranker
            items = judge.ranked(ranker, k)
            measured = judge.per_user(items, surprise=True)
            per_user[label] = {name: measured[f"{name}_at_{k}"] for name in METRICS}
            listed[label] = len(np.unique(items[items != UNKNOWN]))
    return Comparison(since, k, len(judge.truth), per_user, listed)


def judge_challenger(comparison: Comparison, settings: Promotion) -> tuple[bool, str]:
    """The fresher model wins, unless it is significantly worse or has collapsed."""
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
