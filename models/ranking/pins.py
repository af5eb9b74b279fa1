"""Pinned items, which lead a list. U: users, G: sections, N: pins."""

from dataclasses import replace

import numpy as np

from models.data.dataset import Dataset
from models.data.vocabulary import UNKNOWN
from models.ranking.contributions import Contribution
from models.ranking.due import due_items
from models.ranking.rules import Policy
from models.ranking.top_k import Lists


def with_pins(lists: Lists, data: Dataset, policy: Policy) -> Lists:
    """A pin obeys the item rules and the list's choice of new, seen or due items.

    It gets the best score of its list, so that scores never rise with the rank.
    """
    if not (pins := list(filter(policy.items.permit, policy.pins))):
        return lists
    vocabulary, rows = lists.vocabulary.extended(pins), np.arange(len(lists.items))[:, None]
    in_data, wanted = data.items.vocabulary.indexes(pins), np.ones((len(rows), len(pins)), bool)
    if policy.exclude_seen:
        wanted = ~data.histories.has(rows, in_data)
    elif policy.only_seen:
        own = data.histories.clicks
        wanted = (due_items(own, policy.due) if policy.due else own).has(rows, in_data)
    belongs = np.ones((1, 1, len(pins)), bool)  # [U, G, N]
    if policy.per_category:
        codes = policy.items.category_codes(pins)
        belongs = (codes == lists.categories[..., None, None].clip(min=1)).any(axis=3)
    pinned = np.where(wanted[:, None] & belongs, vocabulary.indexes(pins), UNKNOWN)
    shape = len(rows), policy.sections, policy.k
    places = np.argsort(
        np.dstack([pinned, lists.items.reshape(shape)]) == UNKNOWN, axis=2, kind="stable"
    )[..., : policy.k]

    def behind(first: np.ndarray | int, rest: np.ndarray) -> np.ndarray:
        both = np.dstack([np.broadcast_to(first, pinned.shape), rest.reshape(shape)])
        return np.take_along_axis(both, places, axis=2).reshape(rest.shape).astype(rest.dtype)

    best = np.nan_to_num(lists.scores.reshape(shape)[..., :1], neginf=0)
    return replace(
        lists,
        vocabulary=vocabulary,
        items=behind(pinned, lists.items),
        scores=behind(best, lists.scores),
        contributions=behind(Contribution.PIN, lists.contributions),
    )
