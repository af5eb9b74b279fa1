"""What each segment clicks. A segment is the users who share a value of the user file."""

import numpy as np

from models.counts.attributes import Attributes
from models.counts.log import Counted, Log, decayed
from models.counts.sparse import SparseRows
from models.counts.totals import Sums, Totals

MIN_USERS = 20  # the list of a smaller segment would give its users' histories away
WIDTH, HALF_LIFE = 1000, 14
PRIOR_CLICKS = 20


def sum_segments(log: Log, attributes: Attributes) -> Sums:
    clicks = log.latest
    sums = {
        f"audience.{column}": log.by_item(clicks, numbers[clicks.users[clicks.rows]])
        for column, numbers in attributes.numbers.items()
    }
    if attributes.values:
        members = _members(log, attributes)
        weights = np.bincount(clicks.rows, decayed(log.ages(clicks), HALF_LIFE), len(clicks))
        for name, by_user in (("segment_users", clicks.lengths > 0), ("segment_clicks", weights)):
            sums[name] = np.bincount(members.rows, by_user[members.columns], len(members))
    return sums


def count_segments(log: Log, totals: Totals, attributes: Attributes) -> Counted:
    if not attributes.values:
        return {}
    clicks, members = log.latest, _members(log, attributes)
    members = members.with_values([1 / (totals["segment_clicks"][members.rows] + 1)])
    table = members.best_of_sums(
        clicks.offsets[members.columns],
        clicks.offsets[members.columns + 1],
        SparseRows.of_events(clicks, [decayed(log.ages(clicks), HALF_LIFE)], log.item_count),
        WIDTH * log.slack * (totals["segment_users"] >= MIN_USERS),
    )
    return {"segments": table}


def segments_of(totals: Totals, tables: dict[str, SparseRows], attributes: Attributes) -> Counted:
    counted: Counted = {
        name: (totals[name] / (totals["users"] + PRIOR_CLICKS)).astype(np.float32)
        for name in (f"audience.{column}" for column in attributes.numbers)
    }
    if attributes.values:
        clicks, table = totals.users(HALF_LIFE), tables["segments"]
        counted["segments"] = table.pruned(np.full(len(table), WIDTH))
        counted["segments.usual"] = (clicks / (clicks.sum() + 1)).astype(np.float32)
    return counted


def _members(log: Log, attributes: Attributes) -> SparseRows:
    """[tokens, the log's rows]"""
    users = log.histories.users
    own = SparseRows.of(np.arange(len(users) + 1), users, [np.ones(len(users))], 0)
    own = own @ attributes.table
    shape = attributes.shape[1], len(users)
    return SparseRows.of_pairs(own.columns, own.rows, own.values[:, 0], shape)
