"""The money that a user's click on an item is expected to bring. B: users, P: candidates."""

from collections.abc import Sequence

import numpy as np

from models.data.histories import SECONDS_PER_DAY, Histories, pair_keys
from models.data.vocabulary import Vocabulary

# A line counts for at most this many times what is usual, so that one huge order rules nothing.
MOST_OF_ITEM, MOST_OF_USER = 4, 5
# What is usual weighs as much as so many of the user's lines: on any item, and on this one.
USER_PRIOR, OWN_PRIOR = 3.0, 1.0
HALF_LIFE_DAYS = 180
TINY = 1e-6


def usual_values(ids: Sequence[str], values: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    """By item, the mean of its lines. There are `counts` lines of each id with the value beside it.

    The cap rests on the item's median line. One more line, of the shop's median, takes part in it.
    """
    vocabulary, sizes, paid = Vocabulary(dict.fromkeys(ids)), np.abs(values), counts * (values != 0)
    if not paid.any():
        return {}
    items, every = vocabulary.indexes(ids), np.arange(len(vocabulary))
    typical = _medians(np.zeros_like(items), sizes, paid).repeat(len(every))
    with_one_more = (items, every), (sizes, typical), (paid, np.ones(len(every)))
    caps = MOST_OF_ITEM * _medians(*map(np.concatenate, with_one_more))[items]
    means = np.bincount(items, values.clip(-caps, caps) * counts) / np.bincount(items, counts)
    return dict(zip(vocabulary.ids, means.tolist(), strict=True))


def _medians(groups: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of each group's sizes. Of two in the middle, the lower."""
    order, totals = np.lexsort((sizes, groups)), np.bincount(groups, counts)
    return sizes[order][np.searchsorted(counts[order].cumsum(), totals.cumsum() - totals / 2)]


def expected_values(histories: Histories, items: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """[B, P]: the mean of the user's own lines, pulled towards a guess from their other lines.

    That guess is the item's `usual` value, times how much larger than usual the user's lines are.
    """
    if histories.values is None:
        return usual[items]
    lines = histories.where(histories.clicked & np.isfinite(histories.values))
    assert lines.values is not None
    ages = (lines.last_times[lines.rows] - lines.times) / SECONDS_PER_DAY
    weights, expected = np.exp2(-ages / HALF_LIFE_DAYS), usual[lines.items]
    ratios = np.abs(lines.values) / np.abs(expected).clip(min=TINY)
    logs = np.log(ratios.clip(1 / MOST_OF_USER**2, MOST_OF_USER**2))
    sums, counts = (np.bincount(lines.rows, each, len(lines)) for each in (weights * logs, weights))
    scales = np.exp(sums / (counts + USER_PRIOR))

    caps = MOST_OF_USER * scales[lines.rows] * np.abs(expected)
    pairs, numbers = np.unique(pair_keys(lines.rows, lines.items), return_inverse=True)
    asked = pair_keys(np.arange(len(items))[:, None], items)
    at = np.searchsorted(pairs, asked)
    at[np.append(pairs, -1)[at] != asked] = len(pairs)  # a place that holds nothing
    sums, counts = (
        np.bincount(numbers, each, len(pairs) + 1)[at]
        for each in (weights * lines.values.clip(-caps, caps), weights)
    )
    return (sums + OWN_PRIOR * scales[:, None] * usual[items]) / (counts + OWN_PRIOR)
