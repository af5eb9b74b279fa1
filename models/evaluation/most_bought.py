"""The simple list to beat where lists allow repeats."""

import numpy as np

from models.data.histories import SECONDS_PER_DAY, Histories
from models.evaluation.evaluator import Evaluator


def most_bought(evaluator: Evaluator, k: int) -> np.ndarray:
    """[users, K]: the items clicked on most days; on a tie the later, then the more popular."""
    own, everyone = evaluator.past.histories.clicks.once_a_day, evaluator.window.before
    clicks = everyone.histories.clicks
    popularity = np.bincount(clicks.items, clicks.recency_weights(30), len(everyone.items))
    order = np.lexsort((popularity[own.items], own.times // SECONDS_PER_DAY, own.rows))
    items, times = own.items[order], own.times[order]
    return Histories(own.users, own.offsets, items, own.clicked, times).favourites(k)
