"""The commands, queries and program of docs/shop.md, as they stand there."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import psycopg
import pyarrow as pa
import pytest

from pipeline.api import recommend
from pipeline.cli import main
from pipeline.errors import InputError
from tests.pipeline.onboarding.test_exports import EXPORTS
from tests.projects import make_project

pytestmark = pytest.mark.long

PAGE = (Path(__file__).parents[2] / "docs/shop.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NIGHTREC_CONFIG", raising=False)
    shutil.copy(EXPORTS / "shopify-products/products_export.csv", tmp_path)
    orders = (EXPORTS / "shopify-orders/orders_export.csv").read_text()
    Path("orders_export.csv").write_text(
        orders.replace("c5@example.test,paid", "c5@example.test,refunded")
    )


@pytest.mark.usefixtures("shop")
def test_from_an_order_export_to_lists_in_postgresql(postgres, monkeypatch, capsys):
    monkeypatch.setenv("SHOP_DATABASE", postgres)
    for block in blocks("sh"):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(block.replace("\\\n", ""))[1:])
        assert stopped.value.code == 0
    assert capsys.readouterr().out.count("Financial Status is refunded") == 1
    with psycopg.connect(postgres, cursor_factory=psycopg.RawCursor) as database:
        queries = blocks("sql")[0].splitlines()
        main_list, named = (database.execute(q, ["c0@example.test"]).fetchall() for q in queries)
        refunded = database.execute(queries[0], ["c5@example.test"]).fetchall()
        (default,) = database.execute("SELECT count(*) FROM recs_default").fetchone()
    assert default == 4  # products, of two variants each
    assert len(main_list) == 3  # the customer has had them all, and `init` sets `max_seen`
    assert {"buy_again", "by_type"} <= {name for name, *_ in named}
    assert not {"TH-1", "TH-4"} & {item for *_, item in named}
    assert refunded == []


@pytest.mark.usefixtures("shop")
def test_the_python_program():
    exec(blocks("python")[0], found := {})
    assert found["lists"].groupby("user_id").size().tolist() == [5] * 6


def test_a_frame_of_each_kind_gives_the_same_lists_in_its_kind(tmp_path):
    events = pd.read_csv(EXPORTS / "returned-goods/orders.csv", parse_dates=["ordered_at"])
    spark, folder = make_project(tmp_path).spark, tmp_path / "shop"
    settings = {"models": {"popular": {}}, "publish.k": 3}
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    spark.conf.unset("spark.sql.parquet.outputTimestampType")
    callers_settings = spark.conf.getAll
    lists = recommend(events.set_index("customer_id"), folder, settings=settings)
    assert spark.conf.getAll == callers_settings
    assert list(lists["rank"]) == [1, 2, 3] * 40
    assert recommend(pa.table(events), folder)["item_id"].to_pylist() == list(lists.item_id)
    on_spark = recommend(spark.createDataFrame(events).repartition(3), folder)
    assert list(on_spark.sort("user_id", "rank").toPandas().item_id) == list(lists.item_id)
    assert spark.conf.getAll == callers_settings
    with pytest.raises(InputError, match=r"does not read items\.parquet"):
        recommend(events, folder, items=events)
    with pytest.raises(InputError, match=r"does not read events\.parquet"):
        recommend(events, tmp_path, settings={})
