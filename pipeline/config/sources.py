"""The sections that say where events, items and users come from."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from pipeline.config.sections import ADDED, Id, Section

FORMATS = Literal["auto", "csv", "jsonl", "parquet", "xlsx"]
DATE_ORDERS = Literal["auto", "day_first", "month_first"]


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
    path: Annotated[str, Field(min_length=1)]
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
        return {f"columns.{role}": column for role, column in mapped.items()}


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


class Events(Source):
    columns: EventColumns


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


class UserColumns(Section):
    user: Column


class Users(Snapshot):
    columns: UserColumns


class EdgeColumns(Section):
    id: Column
    neighbour: Column


class Edges(Source):
    columns: EdgeColumns
