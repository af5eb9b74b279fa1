"""How a night's served lists differ from those of the night before."""

from collections import Counter
from datetime import date
from typing import NamedTuple

import pyarrow.compute as pc

from pipeline.report.profiles import titles_of
from pipeline.runs.context import Night
from pipeline.tables.declarations import RECOMMENDATIONS

MOVERS = 5


class Mover(NamedTuple):
    title: str
    before: float  # the share of the lists that held it
    now: float


class Changes(NamedTuple):
    since: date
    rising: list[Mover]
    falling: list[Mover]


def changes(night: Night, model: str) -> Changes | None:
    tables = night.project.tables
    files = tables.files(RECOMMENDATIONS).only(model=model)
    earlier = [day for day in map(date.fromisoformat, files.values("date")) if day < night.date]
    if not earlier:
        return None
    shares = []
    for day in (earlier[-1], night.date):
        rows, counts = files.only(date=day).dataset(), Counter[str]()
        for batch in rows.to_batches(["item_id"]):
            ids, numbers = (each.to_pylist() for each in batch["item_id"].value_counts().flatten())
            counts.update(dict(zip(ids, numbers, strict=True)))
        lists = rows.count_rows(pc.field("rank") == 1)
        shares.append({id_: count / lists for id_, count in counts.items()})
    before, now = shares
    gains = {id_: now.get(id_, 0) - before.get(id_, 0) for id_ in sorted(before | now)}
    order = sorted(gains, key=gains.__getitem__)
    ends = (
        [i for i in order[::-1][:MOVERS] if gains[i] > 0],
        [i for i in order[:MOVERS] if gains[i] < 0],
    )
    titles = titles_of(tables, {*ends[0], *ends[1]}, night.date)
    movers = ([Mover(titles.get(i) or i, before.get(i, 0), now.get(i, 0)) for i in e] for e in ends)
    return Changes(earlier[-1], *movers)
