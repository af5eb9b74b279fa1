"""A small shop through a week: markets, whom a list is for, a weekly list, and requests."""

import json

import pandas as pd
import pytest
import yaml

import nightrec as library
from tests.projects import NO_NETWORK, make_project, nightrec, printed, rows, table

USERS = [f"u{n}" for n in range(12)]
ITEMS = [f"i{n}" for n in range(12)]
WEDNESDAY, THURSDAY, FRIDAY, NEXT_FRIDAY = (f"2024-03-{day}" for day in (13, 14, 15, 22))


def shop(folder, sold_out=(), **config):
    days = (f"2024-03-{day:02} 10:00" for day in range(1, 23))
    log = [
        f"{user},{ITEMS[(n + d) % 6]},{at}"
        for d, at in enumerate(days)
        for n, user in enumerate(USERS[1:])
    ]
    log += [f"u0,{item},2024-03-01 10:00" for item in ITEMS]
    products = (
        f"{id_},Tea {id_},{id_ not in sold_out},{'uk' * (id_ == 'i0')},{n % 3}"
        for n, id_ in enumerate(ITEMS)
    )
    files = {
        "events/1.csv": "\n".join(["user,item,time", *log]),
        "items.csv": "\n".join(["id,title,stock,Sold in,kind", *products]),
        "users.csv": "\n".join(
            ["id,shop,email", *(f"{u},{('uk', 'de')[n % 2]},{u}@x" for n, u in enumerate(USERS))]
        ),
    }
    settings = {
        "events": {"columns": {"user": "user", "item": "item", "time": "time"}},
        "items": {
            "path": "items.csv",
            "columns": {"item": "id", "title": "title", "available": "stock", "category": "kind"},
        },
        "users": {"path": "users.csv", "columns": {"user": "id"}},
        "markets": {"users": "shop", "items": "sold_in"},
        "publish": {"items": "all", "k": 6, "serve": "popular"},
        "lists": {
            "email": {"every": "thursday", "rest_days": 10, "k": 2},
            "winback": {"users": "idle_days > 7 AND shop = 'uk'"},
            "kinds": {"per": "category", "categories": 2, "k": 2},
        },
        "models": NO_NETWORK,
    }
    return make_project(folder, files, **settings | config)


def email(project):
    return set(table(project, "live_lists").query("list == 'email' and user_id == 'u0'").item_id)


@pytest.mark.long
def test_each_user_gets_their_markets_items_and_only_their_own_lists(tmp_path):
    project = shop(tmp_path, sold_out=["i1"])
    assert nightrec(project, "run", "--date", WEDNESDAY) == 0
    for name in ("live", "live_lists", "live_default", "live_category_lists", "live_similar_items"):
        found = table(project, name)
        listed = found.get("similar_id", found.item_id)
        assert set(found.market) == {"uk", "de"}
        assert set(found.market[listed == "i0"]) == {"uk"}, name
    assert set(table(project, "live_lists").query("list == 'winback'").user_id) == {"u0"}
    assert "i1" in set(table(project, "live_similar_items").item_id)
    assert not any("@" in each for each in table(project, "users").attributes)

    opened = library.open(project.config.file)
    assert list(opened.rank("u1", ["i9", "i0", "i1", "i2"]).item_id) == ["i2", "i9"]
    assert list(opened.rank("nobody", ["i9", "i0"]).item_id) == ["i0", "i9"]
    assert "i2" not in set(opened.rank(basket=["i2"]).item_id)
    arguments = "--where", "kind = 0", "--users", "email LIKE 'u1%'", "--to", tmp_path / "a.csv"
    assert nightrec(project, "audience", *arguments) == 0
    assert set(pd.read_csv(tmp_path / "a.csv").user_id) == {"u1", "u10", "u11"}


@pytest.mark.long
def test_a_weekly_list_stays_follows_the_rules_and_makes_up_a_missed_night(tmp_path):
    project = shop(tmp_path)
    assert nightrec(project, "run", "--date", THURSDAY) == 0
    gone, stays = sorted(email(project))
    project = shop(tmp_path, sold_out=[gone])
    assert nightrec(project, "run", "--date", FRIDAY) == 0
    assert email(project) == {stays}
    assert {
        str(day) for name, day in rows(project, "live_lists", "list", "date") if name == "email"
    } == {THURSDAY}
    project = shop(tmp_path)
    assert nightrec(project, "run", "--date", NEXT_FRIDAY) == 0
    assert len(email(project) - {gone, stays}) == 2
    assert nightrec(project, "rollback", "--to", FRIDAY) == 0
    assert email(project) == {stays}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"lists": {"a": {"users": "idle > 7"}}}, 'lists.a.users "idle > 7" cannot be used'),
        ({"markets": {"users": "land", "items": "sold_in"}}, "Set markets.users"),
    ],
)
def test_a_bad_key_is_refused_before_any_training(tmp_path, capsys, config, message):
    project = shop(tmp_path, **config)
    for command in ("doctor", "ingest"):
        assert nightrec(project, command) != 0
        assert message in "".join(capsys.readouterr())


def made_on(project, name):
    return {str(day) for each, day in rows(project, "live_lists", "list", "date") if each == name}


@pytest.mark.long
def test_a_rollback_keeps_to_markets_survives_a_backfill_and_ends_a_weekly_list(tmp_path, capsys):
    project = shop(tmp_path, gates={"min_users_covered": 0.9})
    for day in (WEDNESDAY, THURSDAY):
        assert nightrec(project, "run", "--date", day) == 0
    stock = (tmp_path / "items.csv").read_text()
    (tmp_path / "items.csv").write_text(stock.replace("True,,", "True,uk,"))
    assert nightrec(project, "ingest") == 0
    assert nightrec(project, "rollback", "--to", WEDNESDAY) == 3
    said = capsys.readouterr().err
    assert "users covered: saw 0.5" in said
    assert "default list of de" in said

    (tmp_path / "items.csv").write_text(stock)
    assert nightrec(project, "run", "--date", WEDNESDAY, "--backfill") == 0
    assert nightrec(project, "rollback", "--to", WEDNESDAY) == 0
    assert set(table(project, "live_category_lists").market) == {"uk", "de"}
    assert nightrec(project, "run", "--date", FRIDAY) == 0
    assert made_on(project, "email") == {FRIDAY}


@pytest.mark.long
def test_a_weekly_main_list_is_made_anew_when_the_rules_leave_too_little_of_it(tmp_path):
    publish = {"items": "all", "k": 2, "serve": "popular", "every": "thursday"}
    project = shop(tmp_path, publish=publish, lists={})
    assert nightrec(project, "run", "--date", THURSDAY) == 0
    gone = set(table(project, "live").item_id)
    lenient = {"actions": {"churn": "warn"}}
    project = shop(tmp_path, sold_out=gone, publish=publish, lists={}, gates=lenient)
    assert nightrec(project, "run", "--date", FRIDAY) == 0
    live = table(project, "live")
    assert (set(live.user_id), set(live.item_id) & gone) == (set(USERS), set())


@pytest.mark.long
def test_a_carried_list_keeps_to_the_rules_of_its_arm(tmp_path):
    publish = {"items": "all", "k": 2, "serve": "popular", "allowlist": ITEMS[1:4]}
    experiment = {"arms": {"other": {"publish": {"allowlist": ITEMS[4:7]}}}}
    lists = {"email": {"every": "thursday"}}
    project = shop(tmp_path, publish=publish, lists=lists, experiment=experiment)
    found = []
    for day in (THURSDAY, FRIDAY):
        assert nightrec(project, "run", "--date", day) == 0
        found.append(rows(project, "live_lists", "user_id", "item_id"))
    assert found[0] == found[1]
    assert {item for _, item in found[0]} & set(ITEMS[4:7])


@pytest.mark.long
def test_a_preview_changes_a_weekly_list_only_if_the_night_would(tmp_path, capsys):
    project = shop(tmp_path)
    for day in (THURSDAY, FRIDAY):
        assert nightrec(project, "run", "--date", day) == 0

    def email_with(**keys):
        config = yaml.safe_load(project.config.file.read_text())
        config["lists"]["email"] |= keys
        (other := tmp_path / "other.yaml").write_text(yaml.safe_dump(config))
        return json.loads(printed(project, capsys, "preview", other, "--json"))["lists"]["email"]

    served = len(table(project, "live_lists").query("list == 'email'"))
    same, longer = email_with(), email_with(k=3)
    assert (same["rows"], same["changed_share"]) == (served, 0)
    assert longer["rows"] == served * 3 // 2
