"""Make one row of each event or item, where a file has several in a row, or one over several."""

from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.sources.formats.frames import URI, as_text, field, inside, is_blank, keys_of
from pipeline.sources.formats.schema import OF_ORDER, FileSchema

ELEMENT = "_element"  # tells a row's elements apart
NO_ORDER, DROPPED_ORDER, EMPTY_LIST = FLAGS = "no_order", "dropped_order", "empty_list"
# What each line of an order or variant of a product says for itself, even with a blank.
NEVER_FILLED = {
    f"columns.{r}" for r in ("item", "other_item", "rating", "id", "order", "available")
}
PLAIN = T.StringType, T.NumericType
FOOTER = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|```):?\s*$"  # below a table


def reshaped(
    frame: DataFrame, schema: FileSchema, source: Source, orders: DataFrame | None, name: str
) -> DataFrame:
    frame, at = frame.withColumns(dict.fromkeys(FLAGS, F.lit(False))), dict(schema.positions)
    if heads := [field(n) for key, n in at.items() if key.startswith("fill_down")]:
        frame = _filled_down(frame, heads, field(at.get("columns.item", 0)))
    if orders is not None:
        frame = _joined(frame, schema, orders, at["columns.basket"])
    frame = _unnested(frame, schema, name)
    fields = list(map(field, range(len(schema.columns))))
    if source.nulls or "fill_within" in at:
        plain = (e for e in fields if isinstance(frame.schema[e].dataType, PLAIN))
        blanks = ["", *(source.nulls or [])]
        frame = frame.withColumns(
            {e: F.when(~F.trim(as_text(frame, e)).isin(blanks), F.col(e)) for e in plain}
        )
    if "fill_within" in at:
        key, own = F.col(field(at["fill_within"])), {field(at[k]) for k in NEVER_FILLED & set(at)}
        own |= {field(n) for key, n in at.items() if key.startswith("unfilled")}
        group = Window.partitionBy(URI, key)
        filled = {
            each: F.coalesce(each, F.when(key.isNotNull(), F.first(each, True).over(group)))
            for each in fields
            if each not in own
        }
        frame = frame.withColumns(filled)
    return frame


def _filled_down(frame: DataFrame, heads: list[str], item: str) -> DataFrame:
    """Let an item's line on which all these columns are blank take them from the line above."""
    frame = frame.withColumn("_line", F.monotonically_increasing_id())  # a file is read in order
    is_head = F.concat_ws("", *(as_text(frame, each) for each in heads)).rlike(r"\S")
    is_head |= ~F.coalesce(~as_text(frame, item).rlike(rf"{FOOTER}|^\s*$"), F.lit(False))
    above = Window.partitionBy(URI).orderBy("_line")
    head = F.last(F.when(is_head, F.struct(*heads)), ignorenulls=True).over(above)
    return frame.withColumn("_head", head).withColumns({e: F.col(f"_head.{e}") for e in heads})


def _joined(lines: DataFrame, schema: FileSchema, orders: DataFrame, key: int) -> DataFrame:
    """Give each line its order's columns. Of an order listed twice, the last file's row counts."""
    last = F.max(F.struct("source_file", "attributes", "where")).alias("_order")
    orders = orders.where(~F.col("malformed")).groupBy(F.col("basket").alias("_key")).agg(last)
    cells, first = keys_of(F.col("_order.attributes")), len(schema.names + schema.folder_names)
    return lines.join(orders, as_text(lines, field(key)) == F.col("_key"), "left").withColumns(
        {
            field(n): cells[name.removeprefix(OF_ORDER)]
            for n, name in enumerate(schema.order_names, first)
        }
        | {NO_ORDER: F.isnull("_order"), DROPPED_ORDER: F.col("_order.where").eqNullSafe(False)}
    )


def _unnested(frame: DataFrame, schema: FileSchema, name: str) -> DataFrame:
    """Add the columns that lie inside others. The item's list gives a row for each element."""
    at, first = dict(schema.positions), len(schema.columns) - len(schema.inner)
    # Each column's holder, and the keys below it.
    paths = {
        n: (holder, *filter(None, path.replace("[]", "").split(".")))
        for n, (_, holder, path) in enumerate(schema.inner, first)
    }
    item, listed = at.get("columns.item"), None
    if item is not None and item < first and _is_list(frame, item):
        paths[item] = (item,)

    def text_at(path: tuple[Any, ...]) -> Column:
        if listed and path[: len(listed)] == listed:
            return inside(F.col("_held"), path[len(listed) :])
        text = as_text(frame, field(path[0]), as_json=True)
        return inside(_unwrapped(text), path[1:]) if path[1:] else text

    def example(path: tuple[Any, ...]) -> str:
        rows = frame.select(text_at(path).alias("text")).where(~is_blank("text")).head(1)
        return rows[0].text.strip() if rows else ""

    if item is not None and item in paths:
        steps = [paths[item][:n] for n in range(1, len(paths[item]) + 1)]
        found = next((step for step in steps if example(step).startswith("[")), None)
        found = found or steps[-1 if schema.columns[item].endswith("[]") else 0]
        elements = _elements(text_at(found), has_keys=found != paths[item])
        frame = frame.select("*", F.posexplode_outer(elements).alias("_place", "_held"))
        suffix = F.when(F.col("_place") > 0, F.concat(F.lit("#"), "_place")).otherwise("")
        frame, listed = frame.withColumns({ELEMENT: suffix, EMPTY_LIST: is_blank("_held")}), found
    # A misspelt name would otherwise be a blank in every row.
    needed = ("user", "time", "type") if "columns.other_item" in at else ("user", "time", "item")
    needed = ("visitor", *needed[1:]) if "columns.visitor" in at else needed
    for n in paths.keys() & {at.get(f"columns.{role}") for role in needed}:
        if not example(paths[n]) and (seen := example(paths[n][:1])):
            raise InputError(f'{name}: no row has "{schema.columns[n]}" (found: {seen[:300]}).')
    return frame.withColumns({field(n): text_at(path) for n, path in paths.items()})


def _is_list(frame: DataFrame, position: int) -> bool:
    return isinstance(frame.schema[field(position)].dataType, T.ArrayType)


def _unwrapped(text: Column) -> Column:
    """A list of one record stands for that record."""
    listed = F.from_json(text, "array<string>")
    return F.when(text.startswith("[") & (F.size(listed) == 1), listed[0]).otherwise(text)


def _elements(text: Column, has_keys: bool) -> Column:
    """Of a JSON list; else one record, or plain values between `|`, `,` or `;`."""
    plain = F.split(F.btrim(text, F.lit("{} ")), r"\s*[|,;]\s*")
    listed = F.when(text.rlike(r"^\s*\["), F.from_json(text, "array<string>"))
    return F.coalesce(listed, F.array(text) if has_keys else plain)
