"""How a list of any kind did on the clicks that followed it."""

from typing import NamedTuple

import numpy as np

from models.data.dataset import Dataset
from models.data.histories import Histories, contains, pair_keys
from models.data.vocabulary import UNKNOWN
from models.evaluation.metrics import ndcg
from models.ranking.rules import NO_CATEGORY, Policy
from models.ranking.top_k import Lists


class Outcome(NamedTuple):
    """For each user. Both are NaN for one who clicked nothing that such a list may hold."""

    ndcg: np.ndarray
    value: np.ndarray  # of their clicks on listed items


def outcome_of(lists: Lists, policy: Policy, past: Histories, later: Dataset) -> Outcome:
    """`past` and `later` have a row for each list, and one vocabulary. `later` holds clicks."""
    clicks, items = later.histories, lists.items_in(later.items.vocabulary)
    if policy.exclude_seen:
        clicks = clicks.where(~past.has(clicks.rows, clicks.items))
    if policy.only_seen:
        clicks = clicks.where(past.clicks.has(clicks.rows, clicks.items))
    rows, targets = np.arange(len(items))[:, None], clicks.distinct()
    hits = (targets.has(rows, items) & (items != UNKNOWN)).reshape(-1, policy.k)
    sizes, sections = targets.lengths[:, None], (targets.lengths > 0).astype(int)
    if policy.per_category:
        codes = policy.items.category_codes(later.items.vocabulary.lookup(targets.items))
        sizes, sections = _by_category(targets, codes, lists.categories)
    gains = ndcg(hits, sizes.ravel()).reshape(len(items), -1).sum(axis=1)

    listed = np.sort(pair_keys(rows, items)[items != UNKNOWN])
    is_hit = contains(listed, pair_keys(clicks.rows, clicks.items))
    money = np.nan_to_num(0 if clicks.values is None else clicks.values) * is_hit
    found = gains / sections.clip(min=1), np.bincount(clicks.rows, money, len(items))
    return Outcome(*(np.where(sections > 0, each, np.nan) for each in found))


def _by_category(
    targets: Histories, codes: np.ndarray, listed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each section's count of targets, and in how many categories each user has any.

    A user's NDCG is the mean over those categories, so one that has no list counts as 0.
    """
    keys = np.sort(pair_keys(targets.rows[:, None], codes)[codes != NO_CATEGORY])
    asked = pair_keys(np.arange(len(listed))[:, None], listed)
    sizes = np.searchsorted(keys, asked, "right") - np.searchsorted(keys, asked)
    return sizes, np.bincount(np.unique(keys) >> 32, minlength=len(listed))
