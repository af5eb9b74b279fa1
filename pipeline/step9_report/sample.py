"""A few users' latest clicks beside their served list, by title where there is one."""

from dataclasses import dataclass
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.night import Night
from pipeline.tables.declarations import ITEMS, RECOMMENDATIONS, SEQUENCES

LATEST_CLICKS = 10


@dataclass(frozen=True)
class SampleUser:
    user_id: str
    history: list[str]
    recommended: list[str]


def sample_users(night: Night, count: int) -> list[SampleUser]:
    store = night.project.store
    lists = (
        store.files(RECOMMENDATIONS)
        .only(date=night.date, model=night.config.publish.serve)
        .dataset()
    )
    user_ids = lists.head(count, ["user_id"], pc.field("rank") == 1)["user_id"]
    chosen = pc.field("user_id").isin(user_ids)
    ranked = lists.to_table(filter=chosen).sort_by("rank").to_pylist()
    histories = store.files(SEQUENCES).only(date=night.date).dataset().to_table(filter=chosen)

    def titles(item_ids: list[str]) -> list[str]:
        wanted = pc.field("item_id").isin(pa.array(item_ids, pa.string()))
        found = store.files(ITEMS).dataset().to_table(["item_id", "title"], wanted).to_pylist()
        title_of = {row["item_id"]: row["title"] for row in found}
        return [title_of.get(item_id) or item_id for item_id in item_ids]

    return [
        SampleUser(
            user["user_id"],
            titles(list(compress(user["item_ids"], user["clicked"]))[-LATEST_CLICKS:]),
            titles([row["item_id"] for row in ranked if row["user_id"] == user["user_id"]]),
        )
        for user in histories.to_pylist()
    ]
