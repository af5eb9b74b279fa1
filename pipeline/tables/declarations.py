"""Every table, declared once. scripts/reference.py copies them to the docs."""

from dataclasses import dataclass, replace

import pyarrow as pa

TEXT, INSTANT, DATE = pa.string(), pa.timestamp("us", "UTC"), pa.date32()
INT, LONG, DOUBLE, FLAG = pa.int32(), pa.int64(), pa.float64(), pa.bool_()


FROM_BACKUP = "Nothing can rebuild this table. Restore it from a backup."
BY_ITSELF = "Run `nightrec run`, which rebuilds this table."
FROM_SOURCES = "Run `nightrec ingest --force`, which reads the source files again."
BY_NIGHT = "Run `nightrec run --date D` for its night D; before the live night, add --backfill."


@dataclass(frozen=True)
class Table:
    name: str
    about: str
    columns: dict[str, pa.DataType]
    key: tuple[str, ...] = ()
    partition: tuple[str, ...] = ()
    user_columns: tuple[str, ...] = ()
    retention: str | None = None  # the key under `retention` that says how long a date is kept
    format: int = 1  # raised when an older nightrec would misread or damage the table
    rebuild: str = FROM_BACKUP  # what to do when it is damaged

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.columns)


_EVENT = {
    "user_id": TEXT,
    "item_id": TEXT,
    "event_time": INSTANT,
    "rating": DOUBLE,
    "event_type": TEXT,
    "source_file": TEXT,
    "event_order": TEXT,
    "event_id": TEXT,
    "occurrence": INT,
    "load": INT,
    "basket_id": TEXT,
    "quantity": DOUBLE,
    "source": TEXT,
    "visitor_id": TEXT,
    "value": DOUBLE,
    "title": TEXT,
    "category": TEXT,
    "version": DOUBLE,
}
UNDO = "(undo)"  # the `event_type` of a row that `events.undo` is true of
WITHDRAWN = "(withdrawn)"  # in `copies`, that of a change record which is filtered
# What happened, apart from where it was read.
EVENT_VALUES = ("user_id", "item_id", "event_time", "rating", "event_type", "event_order")
_LIST = {
    "date": DATE,
    "model": TEXT,
    "user_id": TEXT,
    "rank": INT,
    "item_id": TEXT,
    "score": DOUBLE,
    "source": TEXT,
    "model_version": TEXT,
    "reason": TEXT,
    "reason_item_ids": pa.list_(TEXT),
    "unexpectedness": DOUBLE,
    "category": TEXT,
    "market": TEXT,
    "due_date": DATE,
}
_MARKET = {"market": TEXT}
_SIMILAR = {"rank": INT, "similar_id": TEXT, "score": DOUBLE}
_FEATURES = {"features": pa.list_(TEXT)}
_EDGE = {"id": TEXT, "neighbour_id": TEXT}
ROW_STATUSES = ("filtered", "anonymous", "rejected", "duplicates", "kept")

EVENTS = Table(
    "events",
    "Each source's events, once. Times are UTC, and `load` numbers the ingests. Where a row names "
    "only a visitor, `user_id` is the visitor's id too.",
    _EVENT,
    key=(*EVENT_VALUES, "event_id", "occurrence", "source_file"),
    partition=("load",),
    format=3,
    user_columns=("user_id",),
    rebuild=FROM_SOURCES,
)
COPIES = Table(
    "copies",
    "Events that another row already held. One takes over if that row is corrected away.",
    _EVENT,
    partition=("load",),
    format=3,
    user_columns=("user_id",),
    rebuild=FROM_SOURCES,
)
REJECTS = Table(
    "rejects",
    "Source rows that could not be used, with the reason.",
    {"source_file": TEXT, "reason": TEXT, "raw": TEXT, "user_id": TEXT, "load": INT}
    | {"source": TEXT},
    partition=("load",),
    user_columns=("user_id", "raw"),
    rebuild=FROM_SOURCES,
)
LOGINS = Table(
    "logins",
    "The first time in each file at which a row names both a visitor and a user.",
    {"visitor_id": TEXT, "user_id": TEXT, "event_time": INSTANT, "source_file": TEXT, "load": INT},
    partition=("load",),
    user_columns=("user_id",),
    rebuild=FROM_SOURCES,
)
ITEM_LABELS = Table(
    "item_labels",
    "The title and category that the event lines give an item, from each day on which they change.",
    {"item_id": TEXT, "since": DATE, "title": TEXT, "category": TEXT},
    key=("item_id", "since"),
    rebuild=BY_ITSELF,
)
SOURCE_FILES = Table(
    "source_files",
    "Each event file, and what became of its rows when it was read.",
    {"source_file": TEXT, "stamp": TEXT, "load": INT, "read": LONG}
    | dict.fromkeys(ROW_STATUSES, LONG)
    | {"first_time": INSTANT, "last_time": INSTANT, "date_order": TEXT, "source": TEXT},
    key=("source_file",),
    rebuild=FROM_SOURCES,
)
DAYS = Table(
    "days",
    "How many events and clicks each load holds of each day and source, and a digest of them.",
    {"date": DATE, "events": LONG, "clicks": LONG, "digest": LONG, "load": INT, "source": TEXT},
    key=("date", "load", "source"),
    partition=("load",),
    rebuild=BY_ITSELF,
)
ITEMS = Table(
    "items",
    "Today's item file, or else the latest `item_labels`. `features` follows `items.features`; "
    "`attributes` is the row as JSON.",
    {"item_id": TEXT, "title": TEXT, "available": FLAG, "categories": pa.list_(TEXT)}
    | _FEATURES
    | {"description": TEXT, "parent_id": TEXT, "attributes": TEXT, "markets": pa.list_(TEXT)},
    key=("item_id",),
    format=3,
    rebuild=FROM_SOURCES,
)
USERS = Table(
    "users",
    "Today's user file. `attributes` has the columns that a list's `users` names, as JSON.",
    {"user_id": TEXT} | _FEATURES | {"attributes": TEXT, "market": TEXT},
    key=("user_id",),
    user_columns=("user_id",),
    format=3,
    rebuild=FROM_SOURCES,
)
ITEM_EDGES = Table(
    "item_edges",
    "Neighbouring items, for SSE-Graph.",
    _EDGE,
    key=tuple(_EDGE),
    rebuild=FROM_SOURCES,
)
USER_EDGES = Table(
    "user_edges",
    "Neighbouring users, for SSE-Graph.",
    _EDGE,
    key=tuple(_EDGE),
    user_columns=tuple(_EDGE),
    rebuild=FROM_SOURCES,
)
CLICKS = Table(
    "clicks",
    "Every event as a click, a non-click or a return.",
    {
        "user_id": TEXT,
        "item_id": TEXT,
        "event_time": INSTANT,
        "clicked": FLAG,
        "event_order": TEXT,
        "load": INT,
        "weight": DOUBLE,
        "basket_id": TEXT,
        "undoes": FLAG,
        "quantity": DOUBLE,
        "source": TEXT,
        "visitor_id": TEXT,
        "value": DOUBLE,
        "event_type": TEXT,
    },
    format=3,
    partition=("load",),
    user_columns=("user_id",),
    rebuild=BY_ITSELF,
)
SEQUENCES = Table(
    "sequences",
    "Each user's events up to the end of `date`, old to new, as lists of one length. "
    "A purchase that was sent back is a non-click with a return time, and values are net of "
    "returns.",
    {
        "date": DATE,
        "user_id": TEXT,
        "item_ids": pa.list_(TEXT),
        "clicked": pa.list_(FLAG),
        "event_times": pa.list_(INSTANT),
        "weights": pa.list_(DOUBLE),
        "basket_ids": pa.list_(TEXT),
        "return_times": pa.list_(INSTANT),
        "values": pa.list_(DOUBLE),
    },
    format=3,
    key=("date", "user_id"),
    partition=("date",),
    user_columns=("user_id",),
    retention="sequences_days",
    rebuild=BY_NIGHT,
)
RECOMMENDATIONS = Table(
    "recommendations",
    "Every model's list for every night. Only those that are served have reasons.",
    _LIST,
    key=("date", "model", "user_id", "category", "rank"),
    partition=("date", "model"),
    user_columns=("user_id",),
    retention="lists_days",
    format=3,
    rebuild=BY_NIGHT,
)
LIVE = Table(
    "live",
    "The served list of the newest night.",
    _LIST,
    key=("user_id", "category", "rank"),
    partition=("date", "model"),
    user_columns=("user_id",),
    format=3,
    rebuild=BY_ITSELF,
)
LIVE_LISTS = Table(
    "live_lists",
    "The named lists of the newest night.",
    {"list": TEXT, "category": TEXT} | _LIST,
    key=("list", "user_id", "category", "rank"),
    partition=("list", "date", "model"),
    user_columns=("user_id",),
    format=3,
    rebuild=BY_ITSELF,
)
SERVED = Table(
    "served",
    "Every list that has been live; the main one is called `live`. No backfill rewrites it.",
    {"list": TEXT, "category": TEXT, "arm": TEXT} | _LIST | {"serving": TEXT},
    key=("serving", "list", "user_id", "category", "rank"),
    partition=("serving", "list", "arm", "date", "model"),
    user_columns=("user_id",),
    retention="lists_days",
    format=3,
    rebuild="Restore it from a backup. For the live night, `nightrec publish --force` rebuilds it.",
)
DEFAULT_LIST = Table(
    "default_list",
    "Each night's list for visitors who have none of their own.",
    {"date": DATE, "rank": INT, "item_id": TEXT, "score": DOUBLE} | _MARKET,
    key=("date", "market", "rank"),
    partition=("date",),
    retention="lists_days",
    format=3,
    rebuild=BY_NIGHT,
)
CATEGORY_LISTS = replace(
    DEFAULT_LIST,
    name="category_lists",
    about="For each list by category, each category's list for those who have none of their own.",
    columns=DEFAULT_LIST.columns | {"list": TEXT, "category": TEXT},
    key=("date", "list", "category", "market", "rank"),
)
SIMILAR_ITEMS = Table(
    "similar_items",
    "Each item's substitutes, by their category, text, features and learned embeddings.",
    {"date": DATE, "item_id": TEXT} | _SIMILAR | _MARKET,
    key=("date", "market", "item_id", "rank"),
    partition=("date",),
    retention="lists_days",
    format=3,
    rebuild=BY_NIGHT,
)
SIMILAR_USERS = Table(
    "similar_users",
    "Each user's nearest users, by the embeddings of what they clicked.",
    {"date": DATE, "user_id": TEXT} | _SIMILAR,
    key=("date", "user_id", "rank"),
    partition=("date",),
    user_columns=("user_id", "similar_id"),
    retention="lists_days",
    rebuild=BY_NIGHT,
)
BOUGHT_TOGETHER = Table(
    "bought_together",
    "The items that share each item's baskets more than their popularity explains.",
    {"date": DATE, "item_id": TEXT, "rank": INT, "related_id": TEXT, "score": DOUBLE} | _MARKET,
    key=("date", "market", "item_id", "rank"),
    partition=("date",),
    retention="lists_days",
    format=3,
    rebuild=BY_NIGHT,
)
LIVE_DEFAULT = replace(
    DEFAULT_LIST,
    name="live_default",
    about="The default list that is served now.",
    retention=None,
    rebuild=BY_ITSELF,
)
LIVE_CATEGORY_LISTS = replace(
    CATEGORY_LISTS,
    name="live_category_lists",
    about="The categories' default lists that are served now.",
    retention=None,
    rebuild=BY_ITSELF,
)
LIVE_SIMILAR_ITEMS = replace(
    SIMILAR_ITEMS,
    name="live_similar_items",
    about="The similar items that are served now.",
    retention=None,
    rebuild=BY_ITSELF,
)
LIVE_BOUGHT_TOGETHER = replace(
    BOUGHT_TOGETHER,
    name="live_bought_together",
    about="The items bought together that are served now.",
    retention=None,
    rebuild=BY_ITSELF,
)
# By a table of nights, the table that holds its live night under the item rules.
LIVE_COPIES = {
    DEFAULT_LIST.name: LIVE_DEFAULT,
    CATEGORY_LISTS.name: LIVE_CATEGORY_LISTS,
    SIMILAR_ITEMS.name: LIVE_SIMILAR_ITEMS,
    BOUGHT_TOGETHER.name: LIVE_BOUGHT_TOGETHER,
}
RELEASES = Table(
    "releases",
    "The ledger of production; the highest `release` is the champion.",
    {"release": INT, "action": TEXT, "date": DATE, "model": TEXT, "model_version": TEXT}
    | {"entry": INT, "recorded_at": INSTANT, "night": DATE, "details": TEXT},
    key=("entry", "model"),
    format=2,
)
ERASED = Table(
    "erased",
    "A keyed hash of each erased user's id.",
    {"user_hash": TEXT, "erased_on": DATE},
    key=("user_hash",),
    format=3,
)

SNAPSHOTS = (ITEMS, USERS, ITEM_EDGES, USER_EDGES)
TABLES = {table.name: table for table in list(globals().values()) if isinstance(table, Table)}
