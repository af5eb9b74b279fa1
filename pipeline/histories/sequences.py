"""Put each user's events in order, with ties broken the same way on every run."""

from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh64_intdigest

from models.data.histories import offsets_of
from pipeline.histories.returns import with_returns_settled
from pipeline.histories.settled import Versions, settled_clicks
from pipeline.project import Project
from pipeline.tables.batches import Batches

NUMBER = r"^\s*\+?(?P<number>-?(?:\d{1,40}\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)\s*$"
TIE_SEED = 42


def sequences_of(
    project: Project, versions: Versions, day: date, until: date | None = None
) -> Batches:
    """The history of each user and visitor of that day, up to its end or that of `until`."""
    clicks = settled_clicks(project, versions, day, project.config.retention.visitor_days, until)
    return clicks.map(with_returns_settled).map(partial(to_sequences, day=day))


def to_sequences(clicks: pa.Table, day: date) -> pa.Table:
    """Build one row for each user. `clicks` must hold all the events of its users."""
    users = clicks["user_id"].combine_chunks().dictionary_encode()
    codes, times = users.indices.to_numpy(), clicks["event_time"].cast(pa.int64()).to_numpy()
    order = _by_user_and_time(codes, times)
    starts_instant = np.ones(len(order) + 1, bool)
    starts_instant[1:-1] = (np.diff(codes[order]) != 0) | (np.diff(times[order]) != 0)
    tied = np.flatnonzero(~(starts_instant[:-1] & starts_instant[1:]))
    instants = np.cumsum(starts_instant)[tied]
    order[tied] = order[tied][_order_within(instants, clicks.take(order[tied]))]
    offsets = pa.array(offsets_of(np.bincount(codes)), pa.int32())

    def lists(name: str) -> pa.Array:
        if clicks[name].null_count == len(clicks):  # the log has no such thing
            return pa.nulls(len(users.dictionary), pa.list_(clicks[name].type))
        return pa.ListArray.from_arrays(offsets, clicks[name].take(order).combine_chunks())

    return pa.table(
        {
            "date": pa.repeat(day, len(users.dictionary)),
            "user_id": users.dictionary,
            "item_ids": lists("item_id"),
            "clicked": lists("clicked"),
            "event_times": lists("event_time"),
            "weights": lists("weight"),
            "basket_ids": lists("basket_id"),
            "return_times": lists("return_time"),
            "values": lists("value"),
        }
    )


def _by_user_and_time(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Argsort by user and time, as two plain sorts: several times quicker than one by two keys."""
    by_time = np.argsort(times)
    packed = users[by_time].astype(np.int64) << 32 | np.arange(len(times))
    return by_time[np.sort(packed) & 0xFFFF_FFFF]


def _order_within(instants: np.ndarray, events: pa.Table) -> np.ndarray:
    """Order an instant's events by the order column (as a number if it is one), basket and hash."""
    number = pc.struct_field(pc.extract_regex(events["event_order"], NUMBER), "number")
    keys = {
        "instant": instants,
        "number": number.cast(pa.float64()).fill_null(-np.inf),
        "digits": pc.binary_length(number).fill_null(0),  # where a float cannot tell them apart
        "text": events["event_order"].fill_null(""),
        "basket": events["basket_id"].fill_null(""),
        # Ordering an instant's events by item or by file would teach the model that order.
        "hash": _tie_hashes(events),
        "clicked": pc.or_(events["clicked"], events["return_time"].is_valid()),  # as it was made
        "weight": events["weight"].fill_null(1),
        "returned": events["return_time"],
        "value": events["value"],
    }
    return pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).to_numpy()


def _tie_hashes(events: pa.Table) -> np.ndarray:
    """Compute Spark SQL's `xxhash64(user_id, item_id, event_time)`: each hash seeds the next."""
    times = events["event_time"].cast(pa.int64()).to_numpy().astype("<i8").view("V8").tolist()
    users, items = (events[name].cast(pa.binary()).to_numpy() for name in ("user_id", "item_id"))
    hashes = [TIE_SEED] * len(events)
    for values in (users, items, times):
        hashes = list(map(xxh64_intdigest, values, hashes))
    return np.array(hashes, np.uint64).view(np.int64)
