"""Give a visitor's events to the user who has logged in as that visitor.

An event that names only a visitor has the visitor's id as its `user_id` too.
"""

from datetime import datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tables.batches import Batches, regroup
from pipeline.tables.equality import row_hashes

IS_ANONYMOUS = pc.coalesce(pc.field("visitor_id") == pc.field("user_id"), False)


def linked(anonymous: Batches, logins: Batches) -> Batches:
    """Both have the same columns, and a login has no item."""
    by_visitor = regroup(anonymous.union(logins), partial(row_hashes, columns=["visitor_id"]))
    return by_visitor.map(with_logins)


def with_logins(rows: pa.Table) -> pa.Table:
    """Drop the logins. A visitor who has logged in as several users links to none of them."""
    is_login = pc.field("item_id").is_null()
    ends = [("user_id", "min"), ("user_id", "max")]
    users = rows.filter(is_login).group_by("visitor_id").aggregate(ends)
    links = users.filter(pc.field("user_id_min") == pc.field("user_id_max"))
    events = rows.filter(~is_login)
    found = pc.index_in(events["visitor_id"], links["visitor_id"].combine_chunks())
    owners = pc.coalesce(links["user_id_min"].take(found), events["user_id"])
    return events.set_column(events.column_names.index("user_id"), "user_id", owners)


def without_idle_visitors(clicks: pa.Table, since: datetime, end: datetime) -> pa.Table:
    """Leave out the visitors who have no event between those times, or have a user's id.

    `clicks` must hold all the events of its users.
    """
    anonymous = clicks.filter(IS_ANONYMOUS)
    if not len(anonymous):
        return clicks
    known, time = clicks.filter(~IS_ANONYMOUS), pc.field("event_time")
    active = anonymous.filter((time >= since) & (time < end))["user_id"].unique()
    users = known.filter(time < end)["user_id"].unique()
    stays = pc.field("user_id").isin(active) & ~pc.field("user_id").isin(users)
    return pa.concat_tables([known, anonymous.filter(stays)])
