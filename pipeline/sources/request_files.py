"""Read the requests of `nightrec rank`, from a file in any format that a source may have."""

from pathlib import Path

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.sections import Section, is_url
from pipeline.config.sources import Source
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.sources.discovery import find_files
from pipeline.sources.formats.frames import is_blank
from pipeline.sources.formats.schema import folded
from pipeline.sources.formats.sniffing import group_by_schema
from pipeline.sources.normalisation import common_steps, normalised
from pipeline.sources.reading import read_source

SECTION = "REQUESTS"
ADVICE = "Name a file of requests, such as a CSV in UTF-8 with the header request_id,user_id,items."
OPTIONAL = {"user": "user_id", "items": "items", "basket": "basket"}


class RequestColumns(Section):
    request: str = "request_id"
    user: str | None = None
    items: str | None = None
    basket: str | None = None


class Requests(Source):
    columns: RequestColumns


def read_requests(project: Project, path: str, scratch: Path, most_items: int) -> DataFrame:
    """request_id, user_id, and the lists items and basket. What a row lacks is empty."""
    place = path if is_url(path) else str(Path(path).absolute())
    source = Requests(path=place, columns=RequestColumns(), encoding=project.config.code_page)
    try:
        files = find_files(project.config, source, SECTION)
        schemas = group_by_schema(project.config, files, source, SECTION, scratch)
    except InputError as error:  # a source's advice may name keys that a request file has not
        cause, _, advice = str(error).partition("\n")
        raise InputError(f"{cause}\n{ADVICE if f'{SECTION}.' in advice else advice}") from None
    there = {folded(name) for schema in schemas for name in schema.columns}
    given = {role: name for role, name in OPTIONAL.items() if folded(name) in there}
    if not given:
        raise InputError(f"{path}: it has none of the columns user_id, items and basket.")
    source = source.model_copy(update={"columns": RequestColumns(**given)})
    text = read_source(project, files, source, SECTION, scratch)
    text = text.withColumns({role: F.lit("") for role in OPTIONAL.keys() - given.keys()})
    requests = text.withColumns({name: _ids(F.col(name)) for name in ("items", "basket")})
    faults = {
        "has too many fields, or is no JSON": F.col("malformed") & ~F.col("short"),
        "has no request_id": is_blank("request"),
        f"names over {most_items:,} items": F.greatest(*map(F.size, ("items", "basket")))
        > most_items,
    }
    fault = F.coalesce(*(F.when(each, name) for name, each in faults.items()))
    for problem, raw in requests.select(fault, "raw").dropna().head(1):
        raise InputError(f"{path}: a row {problem}: {raw[:200]}\nMend the row.")
    for id_, count in requests.groupBy("request").count().where("count > 1").head(1):
        raise InputError(f'{path}: {count} rows have the request_id "{id_}".\nGive each its own.')
    of_users, of_items = (common_steps(project.config, role) for role in ("user", "item"))
    user = normalised(F.coalesce("user", F.lit("")), of_users).alias("user_id")
    lists = (
        F.transform(name, lambda id_: normalised(id_, of_items)).alias(name)
        for name in ("items", "basket")
    )
    return requests.select(F.col("request").alias("request_id"), user, *lists)


def _ids(cell: Column) -> Column:
    """Between `|`, or a JSON list."""
    listed = F.when(cell.startswith("["), F.from_json(cell, "array<string>"))
    plain = F.split(F.trim(F.coalesce(cell, F.lit(""))), r"\s*\|\s*")
    return F.array_remove(F.array_compact(F.coalesce(listed, plain)), "")
