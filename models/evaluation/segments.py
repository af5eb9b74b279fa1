"""NDCG for kinds of users and of items, with one value for each user: NaN where it has none."""

import numpy as np

from models.evaluation.evaluator import Evaluator
from models.evaluation.metrics import ndcg

ALL = "all"


def ndcg_by_segment(evaluator: Evaluator, items: np.ndarray) -> dict[str, np.ndarray]:
    """A light user has at most the median number of earlier events.

    Where lists allow repeats, each kind of item is also scored as if it were all that counted.
    """
    past, truth, hits = evaluator.past.histories, evaluator.truth, evaluator.hits(items)
    overall, is_light = ndcg(hits, truth.lengths), past.lengths <= np.median(past.lengths)
    found = {
        ALL: overall,
        "light_users": np.where(is_light, overall, np.nan),
        "heavy_users": np.where(is_light, np.nan, overall),
    }
    if not evaluator.window.exclude_seen:
        listed_again = past.has(np.arange(len(items))[:, None], items)
        clicked_again = past.has(truth.rows, truth.items)
        for name, again in (("new_to_user", False), ("repeated", True)):
            targets = truth.count(clicked_again == again)
            values = ndcg(hits & (listed_again == again), targets)
            found[name] = np.where(targets > 0, values, np.nan)
    return found


def cold_start_hits(evaluator: Evaluator, items: np.ndarray) -> tuple[int, int]:
    """The hits on items that had no event before the window, and all hits."""
    hit = items[evaluator.hits(items)]
    return int((~np.isin(hit, evaluator.window.before.histories.items)).sum()), len(hit)
