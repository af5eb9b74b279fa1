"""The sections that say where events, items and users come from."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator, model_validator

from pipeline.config.sections import Id, Location, Section

FORMATS = Literal["auto", "csv", "jsonl", "parquet", "xlsx"]
DATE_ORDERS = Literal["auto", "day_first", "month_first"]
QUOTES = Literal["doubled", "backslash", "none"]
# The values of `time_format` that are no pattern.
TIME_FORMS = ("auto", "iso", "unix", "day_number", "steps")
ONLY_SOURCE = "events"  # the name of a source that is given none
Normalisation = Literal["trim", "lower", "upper", "decimals", "leading_zeros"]


def _not_negative(column: int | str) -> int | str:
    if isinstance(column, int) and column < 0:
        raise ValueError("positions count from 0")
    return column


Column = Annotated[int | str, AfterValidator(_not_negative)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$", coerce_numbers_to_str=True)]


class Database(Section):
    table: str | None = None
    query: str | None = None
    user: str | None = None
    password: str | None = None
    jar: str | None = None
    driver: str | None = None
    """For [a database](your-data.md#a-database)."""

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either a table or a query")
        return self


class Source(Section):
    path: Location
    """A file, folder, glob, Delta table or `jdbc:` URL, on a disk or in a bucket."""
    columns: Section
    format: FORMATS = "auto"
    """`csv` is any delimited text."""
    separator: Annotated[str, Field(min_length=1)] = "auto"
    header: bool | Literal["auto"] = "auto"
    encoding: str = "auto"
    """Of delimited text, but `encoding` of JSON too. UTF-8 and marked UTF-16 are known by their
    bytes. Any other file is refused unless `encoding` names its own, such as `cp1252`."""
    time_format: str = "auto"
    """`iso`, `unix`, `day_number`, `steps`, or a Spark pattern such as `d/M/yyyy H:mm`. See
    [times](your-data.md#times)."""
    date_order: DATE_ORDERS = "auto"
    """Of dates like 9/3/24."""
    decimal_mark: Literal["point", "comma"] | None = None
    """Of [numbers](your-data.md#numbers) like 1,200. Unset: as the rest of the column shows."""
    sheet: Id | list[Id] = []
    """One name, a list, or `"*"` for every sheet that has the columns."""
    where: str | None = None
    """A Spark SQL filter on the file's columns, or `_c0`, `_c1`. They are text unless used as
    numbers."""
    database: Database | None = None
    quotes: QUOTES | None = None
    """Unset: detected."""
    members: str | None = None
    """The files to read in a zip archive, such as `orders*.csv`."""
    nulls: list[Id] | None = None
    fill_within: Column | None = None
    unfilled: list[Column] = []
    fill_down: list[Column] = []
    normalise: dict[str, list[Normalisation]] = {}
    """See [Your own data](your-data.md#rows-that-are-not-one-event-each)."""

    @model_validator(mode="after")
    def _ids_are_normalised(self) -> Self:
        ids = {"user", "visitor", "item", "id", "neighbour"} & set(type(self.columns).model_fields)
        if unknown := sorted(self.normalise.keys() - ids):
            raise ValueError(f'normalise: "{unknown[0]}" is none of {", ".join(sorted(ids))}')
        return self

    @model_validator(mode="after")
    def _database_is_named(self) -> Self:
        if self.path.startswith("jdbc:") and self.database is None:
            raise ValueError("a jdbc: path needs database.table or database.query")
        return self

    @property
    def label(self) -> str:
        """The source's name in tables and messages. It is never a URL, which may hold a secret."""
        return self.path if self.database is None else self.database.table or "query"

    @field_validator("separator")
    @classmethod
    def _spelled_tab(cls, separator: str) -> str:
        return "\t" if separator in ("\\t", "tab") else separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            return encoding if encoding == "auto" else codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f'no encoding is called "{encoding}"; try utf-8 or latin-1') from None

    def wanted_columns(self) -> dict[str, int | str]:
        """The columns to read, by their key in this section."""
        mapped = self.columns.model_dump(exclude_none=True)
        given = {f"columns.{role}": column for role, column in mapped.items()}
        others = {"fill_within", "unfilled", "fill_down", "features"}
        wanted: dict[str, int | str] = {}
        for key, each in (given | self.model_dump(include=others, exclude_none=True)).items():
            is_list = isinstance(each, list)
            wanted |= {f"{key}[{n}]": c for n, c in enumerate(each)} if is_list else {key: each}
        return wanted

    def lookups(self) -> "dict[str, Source]":
        """The sources that this one's rows are joined to, by their section."""
        return {}

    def expressions(self) -> dict[str, str]:
        """The Spark SQL expressions on a row, by their key in this section."""
        keys = "where", "undo", "value"
        return {key: text for key in keys if (text := getattr(self, key, None))}


class EventColumns(Section):
    user: Column | None = None
    item: Column
    """Header names, or positions from 0. `item`, `time`, and `user` or `visitor` are required."""
    time: Column | Annotated[list[Column], Field(min_length=3, max_length=6)]
    """A list names the year, month, day, and then any of hour, minute and second."""
    visitor: Column | None = None
    """A cookie or device, whose events go to [the user who logs in](sources.md#visitors)."""
    clock: Column | None = None
    """Where `time` holds only the date."""
    rating: Column | None = None
    """Without it and `type`, every event is a click."""
    id: Column | Annotated[list[Column], Field(min_length=1)] | None = None
    """The event's identity; a list where it takes several columns."""
    other_id: Column | None = None
    version: Column | None = None
    """For [change records](your-data.md#change-records)."""
    order: Column | None = None
    """Orders the events of one instant."""
    type: Column | None = None
    """Needs `clicks.types`."""
    basket: Column | None = None
    """The order or session; else a user's day."""
    other_item: Column | None = None
    """For rows whose `item` is blank."""
    quantity: Column | None = None
    """How many were bought or sent back. Unset: the column that `undo` tests for `< 0`."""
    title: Column | None = None
    category: Column | None = None
    """The item's, for [a shop with no item file](sources.md#names-and-categories)."""

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.user is None and self.visitor is None:
            raise ValueError("user is required, unless there is a visitor")
        if self.id is None and (self.version, self.other_id) != (None, None):
            raise ValueError("version and other_id need id, the column that names a row")
        return self


class OrderColumns(Section):
    basket: Column


class Orders(Source):
    columns: OrderColumns


class CustomerColumns(Section):
    user: Column
    person: Column


class Customers(Source):
    columns: CustomerColumns


class Events(Source):
    name: Name = ONLY_SOURCE
    """`events` may be a list of [sources](sources.md), each with a name."""
    columns: EventColumns
    type: Id | None = None
    """The type of every row, where no column says."""
    value: str | None = None
    """The row's [money](sources.md#money): a column, or an expression such as `qty * price`."""
    undo: str | None = None
    """A condition that is true of a return."""
    orders: Orders | None = None
    """A second file, with `columns.basket`."""
    customers: Customers | None = None
    """A file that gives each `columns.user` of the events its `columns.person`."""
    look_back_days: NonNegativeInt | Literal["all"] | None = None
    """How far apart in time two rows with one `id` are looked for; or `all`."""
    ended: bool = False
    """The source gets no more rows, so neither the sensor nor a gate waits for any."""

    @model_validator(mode="after")
    def _files_can_be_joined(self) -> Self:
        if self.orders and self.columns.basket is None:
            raise ValueError("orders needs columns.basket, the column that names a line's order")
        joined = self.lookups().values()
        if joined and (self.database or any(each.database for each in joined)):
            raise ValueError("orders and customers are for files; in a database, join in its query")
        return self

    @field_validator("value", mode="before")
    @classmethod
    def _position_as_name(cls, value: Any) -> Any:
        return f"_c{value}" if isinstance(value, int) else value

    @property
    def section(self) -> str:
        """What messages call this source's keys."""
        return ONLY_SOURCE if self.name == ONLY_SOURCE else f"events[{self.name}]"

    @property
    def label(self) -> str:
        """Two databases may have tables of one name."""
        return self.name if self.database and self.name != ONLY_SOURCE else super().label

    def lookups(self) -> dict[str, Source]:
        joined = {"orders": self.orders, "customers": self.customers}
        return {f"{self.section}.{key}": each for key, each in joined.items() if each}

    def reading(self) -> dict[str, Any]:
        """The keys that say how rows are read, without those that say where they are."""
        place: Any = dict.fromkeys(("name", "path", "database", "look_back_days", "ended"), True)
        place |= {"orders": {"path"}, "customers": {"path"}}
        return self.model_dump(exclude=place, exclude_defaults=True)


class Snapshot(Source):
    features: list[Column] = []
    list_separator: Annotated[str, Field(min_length=1)] = "|"
    """The columns to learn from, and what parts the categories in one cell."""


class ItemColumns(Section):
    item: Column
    """Required."""
    title: Column | None = None
    available: Column | None = None
    category: Column | None = None
    description: Column | None = None
    parent: Column | None = None
    """`parent` joins [variants](lists.md#products-and-variants)."""


class Items(Snapshot):
    columns: ItemColumns
    encoder: str | None = None
    """A [model2vec](https://github.com/MinishLab/model2vec) model or folder, which reads the texts
    in place of TF-IDF. It needs the extra `text`."""
    unlisted: Literal["available", "unavailable"] | None = None
    """Items that the file lacks. Unset: unavailable if there is `columns.available`."""

    @property
    def is_complete(self) -> bool:
        """Whether the file lists all that may be recommended, as a stock feed does."""
        if self.unlisted is None:
            return self.columns.available is not None
        return self.unlisted == "unavailable"


class UserColumns(Section):
    user: Column
    """Required."""


class Users(Snapshot):
    columns: UserColumns


class EdgeColumns(Section):
    id: Column
    neighbour: Column
    """Neighbours for SSE-Graph, also as `user_edges`."""


class Edges(Source):
    columns: EdgeColumns
