"""What each segment clicks. A segment is the users who share a value of the user file."""

import numpy as np

from models.counts.attributes import Attributes
from models.counts.log import Counted, Log, decayed
from models.counts.sparse import SparseRows

MIN_USERS = 20  # the list of a smaller segment would give its users' histories away
WIDTH, HALF_LIFE = 1000, 14
PRIOR_CLICKS = 20


def count_segments(log: Log, attributes: Attributes) -> Counted:
    clicks, counted = log.latest, Counted()
    weights = decayed(log.ages(clicks), HALF_LIFE)
    for column, numbers in attributes.numbers.items():
        sums = log.by_item(clicks, numbers[clicks.users[clicks.rows]])
        counted[f"audience.{column}"] = (sums / (log.by_item(clicks) + PRIOR_CLICKS)).astype("f4")
    if attributes.values:
        shape = len(clicks), attributes.shape[1]
        users = SparseRows.of(np.arange(len(clicks) + 1), clicks.users, [np.ones(len(clicks))], 0)
        own = users @ attributes.table
        rows, tokens = own.rows, own.columns
        mass = np.bincount(tokens, np.bincount(clicks.rows, weights, shape[0])[rows], shape[1])
        members = SparseRows.of_pairs(tokens, rows, 1 / (mass[tokens] + 1), shape[::-1])
        is_large = np.bincount(tokens, clicks.lengths[rows] > 0, shape[1]) >= MIN_USERS
        counted["segments"] = members.best_of_sums(
            clicks.offsets[members.columns],
            clicks.offsets[members.columns + 1],
            SparseRows.of_events(clicks, [weights], log.item_count),
            WIDTH * is_large,
        )
        counted["segments.usual"] = (log.by_item(clicks, weights) / (weights.sum() + 1)).astype(
            "f4"
        )
    return counted
