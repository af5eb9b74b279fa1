"""The sections that say where events, items and users come from."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator, model_validator

from pipeline.config.sections import ADDED, Id, Location, Section

FORMATS = Literal["auto", "csv", "jsonl", "parquet", "xlsx"]
DATE_ORDERS = Literal["auto", "day_first", "month_first"]
QUOTES = Literal["doubled", "backslash", "none"]
Normalisation = Literal["trim", "lower", "upper", "decimals", "leading_zeros"]


def _not_negative(column: int | str) -> int | str:
    if isinstance(column, int) and column < 0:
        raise ValueError("positions count from 0")
    return column


Column = Annotated[int | str, AfterValidator(_not_negative)]


class Database(Section):
    table: str | None = None
    query: str | None = None
    user: str | None = None
    password: str | None = None
    jar: str | None = None
    driver: str | None = None

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either a table or a query")
        return self


class Source(Section):
    path: Location
    columns: Section
    format: FORMATS = "auto"
    separator: Annotated[str, Field(min_length=1)] = "auto"
    header: bool | Literal["auto"] = "auto"
    encoding: str = "auto"
    time_format: str = "auto"
    date_order: DATE_ORDERS = "auto"
    sheet: Id | list[Id] = []
    where: str | None = None
    database: Database | None = None
    quotes: Annotated[QUOTES | None, ADDED] = None
    members: Annotated[str | None, ADDED] = None
    nulls: Annotated[list[Id], ADDED] = []
    fill_within: Annotated[Column | None, ADDED] = None
    unfilled: Annotated[list[Column], ADDED] = []
    normalise: Annotated[dict[str, list[Normalisation]], ADDED] = {}

    @model_validator(mode="after")
    def _ids_are_normalised(self) -> Self:
        ids = {"user", "item", "id", "neighbour"} & set(type(self.columns).model_fields)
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
        wanted = {f"columns.{role}": column for role, column in mapped.items()}
        wanted |= {f"unfilled[{n}]": column for n, column in enumerate(self.unfilled)}
        return wanted if self.fill_within is None else wanted | {"fill_within": self.fill_within}

    def conditions(self) -> dict[str, str]:
        """The Spark SQL conditions on a row, by their key in this section."""
        return {key: text for key in ("where", "undo") if (text := getattr(self, key, None))}


class EventColumns(Section):
    user: Column
    item: Column
    time: Column
    clock: Column | None = None
    rating: Column | None = None
    id: Column | None = None
    order: Column | None = None
    type: Column | None = None
    basket: Annotated[Column | None, ADDED] = None
    other_item: Annotated[Column | None, ADDED] = None


class OrderColumns(Section):
    basket: Column


class Orders(Source):
    columns: OrderColumns


class Events(Source):
    columns: EventColumns
    undo: Annotated[str | None, ADDED] = None
    orders: Annotated[Orders | None, ADDED] = None
    look_back_days: Annotated[NonNegativeInt | Literal["all"] | None, ADDED] = None

    @model_validator(mode="after")
    def _orders_can_be_joined(self) -> Self:
        if self.orders and self.columns.basket is None:
            raise ValueError("orders needs columns.basket, the column that names a line's order")
        if self.orders and (self.database or self.orders.database):
            raise ValueError("orders is for files; in a database, join with database.query")
        return self

    def reading(self, **options: Any) -> dict[str, Any]:
        """The keys that say how rows are read, without those that say where they are."""
        place: Any = {"path": True, "database": True, "look_back_days": True, "orders": {"path"}}
        return self.model_dump(exclude=place, **options)


class Snapshot(Source):
    features: list[Column] = []
    list_separator: Annotated[str, Field(min_length=1)] = "|"

    def wanted_columns(self) -> dict[str, int | str]:
        features = {f"features[{n}]": column for n, column in enumerate(self.features)}
        return super().wanted_columns() | features


class ItemColumns(Section):
    item: Column
    title: Column | None = None
    available: Column | None = None
    category: Column | None = None
    description: Annotated[Column | None, ADDED] = None
    parent: Annotated[Column | None, ADDED] = None


class Items(Snapshot):
    columns: ItemColumns
    encoder: Annotated[str | None, ADDED] = None
    unlisted: Annotated[Literal["available", "unavailable"] | None, ADDED] = None


class UserColumns(Section):
    user: Column


class Users(Snapshot):
    columns: UserColumns


class EdgeColumns(Section):
    id: Column
    neighbour: Column


class Edges(Source):
    columns: EdgeColumns
