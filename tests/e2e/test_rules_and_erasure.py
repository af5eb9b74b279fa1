"""Item rules, new items and erasure, through nights and a rollback. The tests follow each other."""

import re

import pytest

from pipeline.onboarding.demo import shop
from tests.pipeline.export.test_export import held
from tests.projects import ONE_NETWORK, make_shop, nightrec, printed, record, rows, table
from tests.traces import traces

pytestmark = pytest.mark.slow

ITEMS = {"path": "data/items.csv", "features": ["department", "style", "price"]}
ITEMS["columns"] = {
    "item": "item_id",
    "title": "title",
    "available": "stock",
    "category": "department",
}
DAYS = "2025-03-29", "2025-03-30", "2025-03-31"


@pytest.fixture(scope="module")
def configured(tmp_path_factory, postgres, redis_url):
    folder = tmp_path_factory.mktemp("rules")
    shop.generate_shop(folder, users=120, days=30)
    items = folder / "data/items.csv"
    header, *lines = items.read_text().splitlines()
    twins = [line.replace("sku", "new") for line in lines[::5]]
    items.write_text("\n".join([f"{header},stock", *(f"{line},yes" for line in lines + twins), ""]))
    grump = "user_id,item_id,timestamp,rating\ngrump,sku001,2025-03-20,1\n"
    (folder / "data/events/grump.csv").write_text(grump)
    serving = [{"url": url, "name": "rules"} for url in (postgres, redis_url)]

    def configure(**publish):
        return make_shop(folder, models=ONE_NETWORK, items=ITEMS, serving=serving, publish=publish)

    for day in DAYS[:2]:
        assert nightrec(configure(), "run", "--date", day) == 0
    return configure


def tonight(project):
    return table(project, "recommendations").astype({"date": str}).query("date == @DAYS[1]")


def test_a_pulled_best_seller_is_in_no_list_and_the_lists_still_hold_k(configured, capsys):
    project = configured()
    best, blocked = tonight(project).item_id.value_counts().index[:2]
    items = project.config.resolve(ITEMS["path"])
    items.write_text(re.sub(rf"({best},.*)yes", r"\1no", items.read_text()))
    project = configured(blocklist=[blocked], max_per_category=2)
    assert nightrec(project, "run", "--date", DAYS[1]) == 0
    assert "train ssept: unchanged, skipped" in capsys.readouterr().err

    lists = tonight(project).merge(table(project, "items").explode("categories"), on="item_id")
    assert set(lists.query("user_id == 'grump'").source) == {"model"}  # from a non-click alone
    others = [
        *table(project, "default_list").astype({"date": str}).query("date == @DAYS[1]").item_id,
        *table(project, "similar_items").astype({"date": str}).query("date == @DAYS[1]").similar_id,
    ]
    assert not {best, blocked} & {*lists.item_id, *table(project, "live").item_id, *others}
    assert set(lists.groupby(["model", "user_id"]).size()) == {10}
    assert lists.groupby(["model", "user_id", "categories"]).size().max() == 2


def test_new_items_are_listed_and_an_allowlist_leaves_short_lists_with_no_filler(configured):
    project = configured(allowlist="allowed.txt")
    project.config.resolve("allowed.txt").write_bytes(
        "new000\r\nsku002\r\nsku001\r\n".encode("utf-16")
    )
    assert nightrec(project, "publish", "--date", DAYS[1]) == 0
    live = table(project, "live")
    assert set(live.item_id) == {"new000", "sku001", "sku002"}
    assert sorted(live.query("user_id == 'grump'").item_id) == ["new000", "sku002"]


def test_an_erased_user_stays_out_through_a_backfill_and_a_rollback(configured, capsys):
    project = configured()
    home, events = project.config.home_path, project.config.resolve("data/events")
    user = re.search(r"<h3>User (u\d+)", (home / f"reports/{DAYS[0]}.html").read_text())[1]
    good = "u0000,sku009,2025-03-01,5\n" * 60
    (events / "bad.csv").write_text(
        f"user_id,item_id,timestamp,rating\n{good}x,{user},too,many,fields\n{user},a,?,1\nbob,a,?,1\n"
    )
    assert nightrec(project, "run", "--date", DAYS[1]) == 0
    assert nightrec(project, "run", "--date", DAYS[0], "--mode", "score") == 0  # other rows now
    assert nightrec(project, "backtest", "--to", DAYS[0], "--weeks", 1) == 0  # keeps its models
    holders = {key.split("/")[0] for key in traces(home, user)}
    assert holders == {
        "tables",
        "reports",
        "nights",
        "mlflow",
    }

    said = printed(project, capsys, "erase", user, "1")
    assert rows(project, "rejects", "raw") == [("bob,a,?,1",)]
    assert "model versions: " in said
    assert not traces(home, user)
    for store in project.config.serving:
        assert {row[0] for row in held(store.url, "rules")[0]} == set(
            table(project, "live").user_id
        )

    assert nightrec(project, "backfill", "--from", DAYS[0], "--to", DAYS[0], "--mode", "data") == 0
    assert nightrec(project, "run", "--date", DAYS[2], "--force") == 0
    assert record(project, DAYS[2], "train-ssept")["lineage"]["start"] == "cold"
    pulled = (
        table(project, "recommendations")
        .astype({"date": str})
        .query("date == @DAYS[0] and model == 'blend'")
        .item_id.mode()[0]
    )
    project = configured(blocklist=[pulled], max_per_category=3)
    assert nightrec(project, "rollback", "--to", DAYS[0]) == 0
    assert not traces(home, user)

    live = table(project, "live").sort_values("rank")
    assert (live.user_id.nunique(), pulled in set(live.item_id)) == (120, False)
    assert all(
        ranks == list(range(1, len(ranks) + 1))
        for ranks in live.groupby("user_id")["rank"].agg(list)
    )
    assert (
        live.merge(table(project, "items").explode("categories"))
        .groupby(["user_id", "categories"])
        .size()
        .max()
        == 3
    )
    for store in project.config.serving:
        assert [row[:3] for row in held(store.url, "rules")[0]] == rows(
            project, "live", "user_id", "rank", "item_id"
        )
