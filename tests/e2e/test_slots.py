"""The manual's page of slots, as it stands, on Online Retail with real PostgreSQL and Redis."""

import json
import re

import pandas as pd
import psycopg
import pytest
import redis

import nightrec as library
from benchmarks.retail_shop import PAGE, slots_config, write_shop
from tests.projects import NO_NETWORK, make_project, nightrec, table

pytestmark = pytest.mark.long


def blocks(kind):
    return re.findall(rf"```{kind}\n(.*?)```", PAGE.read_text(), re.S)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, real_data, postgres, redis_url):
    write_shop(folder := tmp_path_factory.mktemp("slots"), real_data / "online-retail")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_DATABASE", postgres)
        patch.setenv("SHOP_CACHE", redis_url)
        project = make_project(folder, **slots_config(), name="slots", models=NO_NETWORK)
        assert nightrec(project, "run") == 0
        yield project


def test_each_query_gives_the_same_list_from_both_stores(shop, postgres, redis_url):
    lists, together = table(shop, "live_lists"), table(shop, "live_bought_together")
    abroad = lists.query("market == 'abroad'")
    user = min(
        abroad.groupby("user_id")
        .list.agg(set)
        .loc[lambda own: own >= {"email", "running_low"}]
        .index
    )
    cart = sorted(set(together.query("market == 'abroad' and rank == 10").item_id))[:2]
    given = {
        "user": user,
        "lapsed": abroad.query("list == 'winback'").user_id.min(),
        "category": abroad.query("user_id == @user").category.dropna().min(),
        "market": "abroad",
        "item": cart[0],
    }
    with psycopg.connect(postgres) as database, redis.Redis.from_url(redis_url) as cache:
        answers = [
            [
                row[0]
                for row in database.execute(
                    re.sub(r":(\w+)", r"%(\1)s", query), given | {"cart": cart}
                )
            ]
            for query in blocks("sql")
        ]
        cached = []
        for command in blocks("redis"):
            *words, field = command.split()
            field = re.sub("[A-Z]+", lambda name: given[name[0].lower()], field)
            rows = json.loads(cache.execute_command(*words, field))
            cached.append(
                [row.get("item_id") or row.get("similar_id") or row["related_id"] for row in rows]
            )
        exec(blocks("python")[0], names := {"cache": cache, "market": "abroad", "cart": cart})
    assert all(answers)
    assert set(answers.pop(4)) == set(names["suggestions"])
    assert answers == cached
    products = pd.read_csv(shop.config.resolve("products.csv"), dtype=str)
    for_sale = set(products.query("in_stock == 'True' and sold_in.isna()").sku)
    assert {item for each in answers for item in each} <= for_sale


def test_the_lists_are_what_the_page_says(shop):
    home, lists = table(shop, "live"), table(shop, "live_lists")
    events = table(shop, "events")
    had = home.merge(events[["user_id", "item_id"]].drop_duplicates())
    assert had.groupby("user_id").size().max() == 3
    assert lists.query("list == 'departments'").groupby("user_id").category.nunique().max() == 5
    assert (lists.query("list == 'email'").user_id.astype(int) % 2 == 1).all()
    lapsed = events[events.user_id.isin(lists.query("list == 'winback'").user_id)]
    lapsed = lapsed.query("quantity > 0")
    assert (events.event_time.max() - lapsed.event_time.max()).days >= 90
    assert lists.due_date.notna().equals(lists.list == "running_low")
    products = pd.read_csv(shop.config.resolve("products.csv"), dtype=str).set_index("sku")
    similar = table(shop, "live_similar_items").query("market == 'uk'")
    assert set(products.query("in_stock == 'False'").index) - {"POST", "DOT"} <= set(
        similar.item_id
    )
    last_sold = events.groupby("item_id").event_time.max()
    assert (events.event_time.max() - last_sold[similar.similar_id].min()).days <= 60


def test_the_command_and_python_rank_alike(shop, tmp_path):
    user = table(shop, "live").query("market == 'uk'").user_id.min()
    items, basket = ["no such item", "22423", "85123A"], ["22697", "22698"]
    requests = {"own": (user, items, []), "cart": (user, [], basket), "anybody": ("", items, [])}
    rows = [
        f"{id_},{who},{'|'.join(own)},{'|'.join(cart)}"
        for id_, (who, own, cart) in requests.items()
    ]
    (tmp_path / "in.csv").write_text("\n".join(["request_id,user_id,items,basket", *rows]))
    assert nightrec(shop, "rank", tmp_path / "in.csv", "--to", tmp_path / "out.parquet") == 0
    found, opened = pd.read_parquet(tmp_path / "out.parquet"), library.open(shop.config.file)
    for id_, request in requests.items():
        expected = list(found[found.request_id == id_].sort_values("rank").item_id)
        assert list(opened.rank(*request).item_id) == expected != []
    assert not set(basket) & set(found.query("request_id == 'cart'").item_id)
    # As pandas reads the shop's own export.
    assert opened.rank(f"{user}.0", items).equals(opened.rank(user, items))
    assert not opened.rank("a stranger", items).equals(opened.rank(user, items))
