"""Named lists and an experiment, through nights, stores, a rollback and an erasure.

The tests follow each other.
"""

import json
import re

import pandas as pd
import psycopg
import pytest
import redis

from pipeline.onboarding.demo import shop
from tests.projects import make_shop, nightrec, printed, rows, table

pytestmark = pytest.mark.slow

DAYS = "2025-03-28", "2025-03-29", "2025-03-30"
COLUMNS = {"item": "item_id", "title": "title", "category": "department"}
MODELS = {"ssept": {"epochs": 2, "item_width": 16}, "purs": {"epochs": 1}}
PIN = "sku007"
LISTS = {
    "again": {"items": "seen"},
    "longer": {"k": 20},
    "discover": {"items": "new", "discovery": 1},
    "by_department": {"per": "category", "k": 2},
    "spring": {"where": "price > 25", "boost": "price", "pins": [PIN], "k": 4, "rest_days": 1},
}


@pytest.fixture(scope="module")
def configured(tmp_path_factory, postgres, redis_url):
    folder = tmp_path_factory.mktemp("named")
    shop.generate_shop(folder, users=120, days=30)
    settings = {
        "models": MODELS,
        "items": {"path": "data/items.csv", "columns": COLUMNS},
        "serving": [{"url": url, "name": "named"} for url in (postgres, redis_url)],
        "promotion": {"min_users": 10**6},
        "experiment": {"control": "popular", "share": 0.4},
        "lists": LISTS,
    }

    def configure(**changes):
        return make_shop(folder, **settings | changes)

    for day in DAYS[:2]:
        assert nightrec(configure(), "run", "--date", day) == 0
    return configure


def pairs(frame):
    return set(zip(frame.user_id, frame.item_id, strict=True))


def clicks_of(project):
    clicks = table(project, "clicks")
    return clicks.assign(day=clicks.event_time.dt.strftime("%F"))


def served(project, day):
    return table(project, "served").astype({"date": str}).query("date == @day")


def in_stores(postgres, redis_url):
    """Of the named lists, sorted (list, user, item)."""
    with psycopg.connect(postgres) as database:
        found = sorted(database.execute("SELECT list, user_id, item_id FROM named_lists"))
    fields = redis.Redis.from_url(redis_url, decode_responses=True).hgetall("named_lists")
    lists = ((re.split("[/:]", key), json.loads(text)) for key, text in fields.items())
    listed = ((key[0], key[-1], e["item_id"]) for key, own in lists for e in own if "rank" in e)
    assert sorted(listed) == found
    return found


def test_each_list_follows_its_own_settings(configured, postgres, redis_url):
    project = configured()
    lists = dict(list(table(project, "live_lists").groupby("list")))
    items = pd.read_csv(project.config.resolve("data/items.csv"), index_col="item_id")
    past = clicks_of(project).query("day <= @DAYS[1]")
    assert lists.keys() == LISTS.keys()
    assert pairs(lists["again"]) <= pairs(past.query("clicked"))
    assert set(lists["again"].reason) <= {"bought_before", "due_again"}
    assert set(lists["longer"].groupby("user_id").size()) == {20}
    assert not pairs(past) & (pairs(lists["longer"]) | pairs(lists["discover"]))
    assert pairs(lists["discover"]) != pairs(lists["longer"].query("rank <= 10"))

    sections = lists["by_department"]
    assert list(sections.category) == list(items.department[sections.item_id])
    known = items.loc[past.item_id.unique()].department
    seen = past.drop_duplicates(["user_id", "item_id"]).join(known, on="item_id")
    left = known.value_counts() - pd.crosstab(seen.user_id, seen.department)
    assert pd.crosstab(sections.user_id, sections.category).equals(left.clip(upper=2))
    assert set(sections["rank"]) == {1, 2}
    assert lists["longer"].category.isna().all()

    pinned, rest = (lists["spring"].query(f"item_id {is_} @PIN") for is_ in ("==", "!="))
    assert set(pinned.user_id) == set(past.user_id) - set(past.query("item_id == @PIN").user_id)
    assert (set(pinned["rank"]), set(pinned.reason)) == ({1}, {"pinned"})
    assert items.price[rest.item_id].min() > 25
    yesterday = served(project, DAYS[0])
    assert not pairs(rest) & pairs(yesterday.query("list == 'spring'"))
    assert pairs(lists["longer"]) & pairs(yesterday.query("list == 'longer'"))
    assert in_stores(postgres, redis_url) == rows(
        project, "live_lists", "list", "user_id", "item_id"
    )


def test_the_same_users_get_the_control_each_night(configured):
    project = configured()
    live, main = table(project, "live"), table(project, "served").query("list == 'live'")
    assert set(zip(main.arm, main.model, strict=True)) == {
        ("treatment", "blend"),
        ("control", "popular"),
    }
    assert main.groupby("user_id").arm.nunique().max() == 1
    assert 0.25 < (live.model == "popular").mean() < 0.55
    assert set(live.groupby("user_id").size()) == {10}
    assert live.reason.notna().all()
    columns = ["date", "model", "user_id", "rank", "item_id"]
    assert len(live.merge(table(project, "recommendations"), on=columns)) == len(live)
    assert len(live.merge(main, on=columns)) == len(live)


def test_the_control_is_held_out_of_every_list(configured):
    project = configured()
    for name in ("served", "live_lists"):
        every = pd.concat([table(project, name), table(project, "live")])
        assert every.groupby("user_id").model.nunique().max() == 1
    lists = served(project, DAYS[1])
    control = lists.query("arm == 'control'")
    assert set(control.model) == {"popular"}
    assert set(control["list"]) == {"live", *LISTS}
    assert lists.groupby("user_id").arm.nunique().max() == 1
    assert pairs(control.query("list == 'discover'")) == pairs(control.query("list == 'live'"))


def test_lift_counts_the_clicks_that_followed_each_list(configured, capsys):
    project = configured()
    found = json.loads(printed(project, capsys, "lift", "--json"))
    assert (found["from"], found["to"], found["days"]) == (DAYS[1], "2025-03-31", 3)
    assert found["split"]["ok"]
    clicks = clicks_of(project).query("clicked")
    nights = {DAYS[1]: DAYS[0], DAYS[2]: DAYS[1], "2025-03-31": DAYS[1]}
    main = pd.concat(
        served(project, night).query("list == 'live'").assign(day=day)
        for day, night in nights.items()
    )
    for arm, own in main.groupby("arm"):
        users = own.user_id.nunique()
        listed = clicks.merge(own, on=["day", "user_id", "item_id"])
        every = clicks.merge(own.query("rank == 1"), on=["day", "user_id"])
        assert found["users"][arm] == users
        assert found["listed_clicks"][arm] == pytest.approx(len(listed) / users)
        assert found["all_clicks"][arm] == pytest.approx(len(every) / users)
    assert "on listed items" in printed(project, capsys, "lift")


def test_an_audience_is_ranked_by_the_scores_that_the_lists_hold(configured, tmp_path, capsys):
    project, file = configured(), tmp_path / "audience.csv"
    lists = table(project, "live").query("model == 'blend'")
    item = lists.item_id.value_counts().index[0]
    assert nightrec(project, "audience", item, "--top", 500, "--to", file) == 0
    users, past = pd.read_csv(file), clicks_of(project).query("day <= @DAYS[1]")
    assert list(users.columns) == ["user_id", "rank", "score"]
    assert users.score.is_monotonic_decreasing
    assert set(users.user_id) == set(past.user_id) - set(past.query("item_id == @item").user_id)
    both = users.merge(lists.query("item_id == @item"), on="user_id")
    assert list(both.score_x) == pytest.approx(list(both.score_y), rel=1e-3)
    assert nightrec(project, "audience", "sku7", "--to", file) == 2
    assert 'knows no item "sku7"' in capsys.readouterr().err


def test_the_report_and_show_hold_every_list(configured, capsys):
    project = configured()
    page = project.config.resolve(f"warehouse/reports/{DAYS[1]}.html").read_text()
    sections = re.findall(r'<section id="(\w+)"', page)
    assert [e for e in sections if e not in ("comparison", "experiment", "nights")][:4] == [
        "verdict",
        "outcomes",
        "changes",
        "users",
    ]
    assert "<th>live (control)</th>" in page
    shown = printed(project, capsys, "show", "u0001")
    for name in LISTS:
        assert f"<th>{name}</th>" in page
        assert f"<h4>{name}</h4>" in page
        assert f"\n{name} " in shown


@pytest.mark.long
def test_changing_a_list_trains_nothing_and_a_backfill_leaves_what_was_served(configured, capsys):
    project = configured(lists={"longer": {"k": 3}})
    assert nightrec(project, "run", "--date", DAYS[1]) == 0
    assert len(re.findall(r"train \w+: unchanged, skipped", capsys.readouterr().err)) == 4
    assert set(rows(project, "live_lists", "list", "rank")) == {("longer", n) for n in (1, 2, 3)}
    before = rows(project, "served", "serving", "list", "user_id", "item_id")
    assert nightrec(project, "publish", "--date", DAYS[0], "--backfill", "--force") == 0
    assert rows(project, "served", "serving", "list", "user_id", "item_id") == before


def test_a_rollback_and_an_erasure_reach_every_list(configured, postgres, redis_url):
    first = served(configured(), DAYS[0]).query("list != 'live'")
    project = configured(publish={"blocklist": [PIN]})
    assert nightrec(project, "rollback", "--to", DAYS[0]) == 0
    assert nightrec(project, "erase", "u0001") == 0
    kept = first.query("item_id != @PIN and user_id != 'u0001'")
    expected = sorted(zip(kept["list"], kept.user_id, kept.item_id, strict=True))
    assert rows(project, "live_lists", "list", "user_id", "item_id") == expected
    assert in_stores(postgres, redis_url) == expected
    ranks = table(project, "live_lists").groupby(["list", "user_id", "category"], dropna=False)[
        "rank"
    ]
    assert (ranks.max() == ranks.size()).all()
    assert "u0001" not in set(table(project, "served").user_id)
    assert set(table(project, "live").model) == {"blend", "popular"}
