"""A user's history and lists, with titles and reasons, for the report and for `show`."""

from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import zip_longest
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from models.ranking.rules import MAIN
from pipeline.histories.labels import labels_as_of
from pipeline.tables.declarations import ITEMS, SEQUENCES
from pipeline.tables.delta import Tables
from pipeline.tables.erasure_key import hash_of
from pipeline.tables.files import Files

LATEST_EVENTS = 200
EVENT_COLUMNS = ("item_ids", "clicked", "event_times", "return_times")
LEAD_INS = {
    "history": "because of",
    "bought_with": "bought with",
    "similar_customers": "taken by customers who also took",
}

Rows = dict[str, list[dict[str, Any]]]  # each in the order of category and rank


class Event(NamedTuple):
    item_id: str
    clicked: bool
    time: datetime
    returned: datetime | None


@dataclass(frozen=True)
class Profile:
    user_id: str
    events: int
    history: list[Event]  # the latest, old to new
    lists: Rows  # by model
    named: Rows  # by list
    titles: dict[str, str]
    interests: list[list[str]] = field(default_factory=list)

    @property
    def hash(self) -> str:
        return hash_of(self.user_id)

    def title(self, item_id: str) -> str:
        return self.titles.get(item_id) or item_id

    def twin_of(self, name: str) -> str | None:
        """The list that this one repeats: the main one, or one before it in the alphabet."""
        items = {key: [row["item_id"] for row in rows] for key, rows in self.named.items()}
        in_order = sorted(items, key=lambda key: (key != MAIN, key.lower()))
        first = next(key for key in in_order if items[key] == items[name])
        return None if first == name else first

    def reason(self, row: dict[str, Any]) -> str:
        words = (row["reason"] or "").replace("_", " ")
        if row["reason"] in LEAD_INS and row["reason_item_ids"]:
            return f"{LEAD_INS[row['reason']]} {'; '.join(map(self.title, row['reason_item_ids']))}"
        return words


def profiles(tables: Tables, day: date, user_ids: list[str], *lists: Files) -> list[Profile]:
    """`lists` holds rows of `recommendations`, `live`, `live_lists` or `served`."""
    theirs = pc.field("user_id").isin(pa.array(user_ids, pa.string()))
    rows = [row for files in lists for row in files.dataset().to_table(filter=theirs).to_pylist()]
    rows.sort(key=lambda row: (row.get("category") or "", row["rank"]))
    sequences = tables.files(SEQUENCES).only(date=day).dataset().to_table(filter=theirs)
    sequence_of = {row["user_id"]: row for row in sequences.to_pylist()}
    found = []
    for user_id in user_ids:
        own = sequence_of.get(user_id, {})
        by_model: Rows = {}
        named: Rows = {}
        columns = ((own.get(name) or [])[-LATEST_EVENTS:] for name in EVENT_COLUMNS)
        history = list(map(Event._make, zip_longest(*columns)))
        ids = {event.item_id for event in history}
        for row in (row for row in rows if row["user_id"] == user_id):
            group, key = (named, row["list"]) if "list" in row else (by_model, row["model"])
            group.setdefault(key, []).append(row)
            ids |= {row["item_id"], *(row["reason_item_ids"] or ())}
        events = len(own.get("item_ids", []))
        found.append(
            Profile(user_id, events, history, by_model, named, titles_of(tables, ids, day))
        )
    return found


def titles_of(tables: Tables, item_ids: set[str], day: date) -> dict[str, str]:
    """The item file's titles, and else those that the event lines had given by that day."""
    wanted = pc.field("item_id").isin(pa.array(item_ids, pa.string()))
    in_file = (
        tables.files(ITEMS).dataset().to_table(filter=wanted & pc.field("features").is_valid())
    )
    rows = labels_as_of(tables, day).filter(wanted).to_pylist() + in_file.to_pylist()
    return {row["item_id"]: row["title"] for row in rows if row["title"]}
