"""Exports in the shapes of real systems, from `init` to their tables and lists."""

import re
import shlex
import shutil
from pathlib import Path
from uuid import UUID

import pytest

from pipeline.config import load_config
from pipeline.project import Project
from tests.pipeline.onboarding.test_init import init
from tests.projects import nightrec, rows, table

pytestmark = pytest.mark.long

EXPORTS = Path(__file__).parents[2] / "exports"
QUICK = "--set", "models={ssept: {epochs: 1, item_width: 16}}", "--set", "threads=1"


@pytest.fixture
def start(tmp_path, monkeypatch, capsys):
    """Run `init` in a copy of an export's folder. Returns the project, and what was printed."""
    shutil.copytree(EXPORTS, tmp_path / "exports")

    def run(name, arguments, *more):
        monkeypatch.chdir(folder := tmp_path / "exports" / name)
        capsys.readouterr()
        assert init(folder, {}, *shlex.split(arguments), *more, "--force") == 0
        return Project(load_config(folder / "nightrec.yaml")), capsys.readouterr().out

    return run


def counts(project):
    assert nightrec(project, "ingest") == 0
    events = table(project, "events")
    return len(events), events.user_id.nunique(), events.item_id.nunique()


def offered(said, flag="--where"):
    return shlex.split(re.search(rf"{flag} .*", said.partition("Please check")[2])[0])


def dropped(project):
    return tuple(table(project, "source_files")[["filtered", "anonymous", "rejected"]].sum())


# The file; its events, users and items; its filtered, anonymous and rejected rows; what init says.
CASES = {
    "shopify-orders": ("orders_export.csv", (36, 6, 8), (0, 0, 0), "Lineitem sku"),
    "shopify-first-line-only": ("orders_export.csv", (36, 6, 8), (0, 0, 0), "36 clicks"),
    "snowplow-columns": ("events.csv", (27, 6, 8), (9, 0, 0), "18 clicks, 9 non-clicks"),
    "order-lines-join": ("*.csv", (36, 6, 8), (0, 0, 0), "order_purchase_timestamp"),
    "null-user": ("events.csv", (24, 5, 8), (0, 12, 0), "NULL and \\N in 12 cells"),
    "tsv-bare-quotes": ("plays.tsv", (36, 6, 8), (0, 0, 0), "track_id"),
    "backslash-quotes": ("part-00000.csv", (36, 6, 8), (0, 0, 0), "36 clicks"),
    "mixpanel": ("export.jsonl", (24, 5, 8), (12, 0, 0), "$mp_web_page_view is ignored"),
    "zip-source": ("orders.zip", (36, 6, 8), (0, 0, 0), "zip"),
    "zstd-source": ("events.csv.zst", (36, 6, 8), (0, 0, 0), "zstd"),
    "buyer-column": ("sold-items.csv", (48, 6, 8), (0, 0, 0), "Buyer is a name"),
    "customer-id-per-order": ("shop", (48, 6, 8), (0, 0, 0), "customer_unique_id repeats"),
    "date-in-folders": ("orders", (24, 6, 8), (0, 0, 0), "2024-03-25 00:00 to 2024-04-07"),
    "merged-cells": ("orders.xlsx", (48, 6, 8), (1, 0, 0), "48 clicks"),
    "shift-jis": ("orders.csv", (48, 6, 8), (0, 0, 0), "read as cp932"),
    "square-refunds": ("items-2024.csv", (32, 6, 8), (4, 0, 0), "America/Los_Angeles"),
    "personalize-rating": ("interactions.csv", (36, 6, 8), (0, 0, 0), "18 clicks, 18 non-clicks"),
}


@pytest.mark.parametrize("name", CASES)
def test_an_export_needs_no_flag(start, name):
    file, kept, others, words = CASES[name]
    project, said = start(name, file)
    assert (counts(project), dropped(project)) == (kept, others)
    assert "{} events, {} users, {} items".format(*kept) in said
    assert words in said


@pytest.mark.parametrize("file", ["order_lines.jsonl", "order_lines_flat.jsonl"])
def test_a_changed_row_counts_once_as_its_last_record_has_it(start, file):
    project, said = start("change-records", file)
    assert counts(project) == (42, 6, 8)
    assert "38 events" in start("change-records", file, *offered(said))[1]


@pytest.mark.parametrize(
    ("flags", "encoding"),
    [("", "cp1252"), ("--set users.encoding=cp1254 --set events.orders.encoding=cp1254", "cp1254")],
)
def test_each_table_of_a_folder_gets_its_code_page(start, tmp_path, flags, encoding):
    shop = tmp_path / "exports/customer-id-per-order/shop"
    for name, plain, accented in (("customers", "Town", "São Paulo"), ("orders", "ered", "éré")):
        file = shop / f"{name}.csv"
        file.write_text(file.read_text().replace(plain, accented), "cp1252")
    project, said = start("customer-id-per-order", f"shop {flags}")
    (events,) = project.config.events
    sections = project.config.users, events.customers, events.orders
    assert [each.encoding for each in sections] == [encoding] * 3
    assert counts(project) == (48, 6, 8)
    assert ('"São Paulo" in shop/customers.csv' in said) == (not flags)


def test_coded_types_are_named_and_take_their_meanings(start):
    _, said = start("coded-types", "behaviour.csv")
    assert "behavior_type mean (1, 2, 3, 4)" in said
    assert "no offset" in said
    meanings = "--means 1=non_click --means 2=click --means 3=click --means 4=click"
    assert "18 clicks, 42 non-clicks" in start("coded-types", f"behaviour.csv {meanings}")[1]


def test_dates_that_a_spreadsheet_has_half_converted_are_refused(tmp_path, capsys):
    assert init(tmp_path, {}, EXPORTS / "half-converted-dates/orders.xlsx") == 2
    assert "swapped day and month" in capsys.readouterr().err


def test_a_sheet_that_is_added_later_is_read_or_named(start, capsys):
    project, _ = start("monthly-sheets", "orders.xlsx")
    assert counts(project) == (48, 6, 8)
    shutil.copy("orders-june.xlsx", "orders.xlsx")
    assert counts(project) == (60, 6, 8)
    start("monthly-sheets", "orders.xlsx --set 'events.sheet=[March, April, May]'")
    assert nightrec(project, "ingest") == 0
    assert "the sheet June has the columns too" in capsys.readouterr().err


def test_a_delta_tables_deleted_user_stays_deleted(start):
    project, _ = start("delta-source", "orders/")
    assert counts(project) == (20, 5, 8)
    assert "u0" not in set(table(project, "events").user_id)


def test_uuids_are_written_as_text(start):
    project, _ = start("parquet-uuid", "events.parquet")
    assert counts(project) == (36, 6, 8)
    assert all(str(UUID(user)) == user for user in table(project, "events").user_id)


def test_the_visitor_beside_the_user_and_the_exact_time_are_taken(start):
    project, _ = start("ga4-flat", "events.csv")
    assert counts(project) == (36, 6, 8)
    assert table(project, "events").visitor_id.nunique() == 5
    assert table(project, "events").event_time.nunique() == 27


@pytest.mark.parametrize("flags", ["", "--user user_pseudo_id --item items"])
def test_each_element_of_a_list_is_an_event(start, flags):
    project, _ = start("ga4-items-array", f"events_2024.json {flags}")
    assert (counts(project), dropped(project)) == ((36, 5, 8), (9, 0, 0))
    types = table(project, "events").event_type.value_counts().to_dict()
    assert types == {"purchase": 18, "view_item": 9, "add_to_cart": 9}


def test_every_form_of_one_instant_and_none_in_1970(start):
    project, said = start("time-forms", "events.csv")
    assert (counts(project), dropped(project)) == ((19, 1, 19), (0, 0, 3))
    assert set(table(project, "events").event_time.astype(str)) == {"2024-03-13 16:00:00+00:00"}
    assert "gates" not in project.config.model_fields_set
    assert "14% of the rows are rejected, which stops a night" in said


@pytest.mark.parametrize(
    ("name", "file", "doubt", "left"),
    [
        ("cancelled-status", "orders.csv", "status is canceled or refunded", "24 events, 6 users"),
        ("woo-guest-zero", "orders.csv", "0 holds 12 of 36 rows (33%)", "24 events, 5 users"),
        ("rating-zero", "events.csv", "16 of 36 ratings are 0", "8 clicks, 12 non-clicks"),
    ],
)
def test_what_may_be_real_is_kept_and_its_filter_is_named(start, name, file, doubt, left):
    _, said = start(name, file)
    assert "36 events" in said
    assert doubt in said
    assert ("no offset" in said) == (name != "rating-zero")
    _, said = start(name, file, *offered(said))
    assert left in said
    assert doubt not in said


def test_variants_take_their_products_fields_and_keep_their_own_stock(start):
    orders = "../shopify-first-line-only/orders_export.csv"
    project, _ = start("shopify-products", f"{orders} --items products_export.csv")
    assert counts(project) == (36, 6, 8)
    assert rows(project, "items", "item_id", "title", "available") == [
        (f"TH-{n}", f"Thing {n // 2}", n not in (1, 4)) for n in range(8)
    ]


def test_what_is_sold_out_is_not_served_and_a_backorder_is(start):
    arguments = "../woo-guest-zero/orders.csv --items products.csv --set models={popular:}"
    project, _ = start("woo-stock", arguments)
    assert nightrec(project, "run") == 0
    available = {"40", "42", "43", "44", "46", "47"}
    assert set(table(project, "items").query("available").item_id) == available
    assert set(table(project, "live").item_id) == available


def test_items_that_left_the_catalogue_are_in_no_list(start, capsys):
    arguments = "orders.csv --items products.csv --set publish.k=30 --set publish.similar=30"
    _, said = start("delisted-items", arguments)
    assert "status is archived" in said
    project, _ = start("delisted-items", arguments, *offered(said, "--items-where"), *QUICK)
    assert project.config.items.unlisted == "unavailable"
    assert nightrec(project, "run", "--date", "2024-03-28") == 0
    assert "unlisted items" not in capsys.readouterr().err
    for name in ("recommendations", "default_list", "similar_items", "bought_together"):
        ids = table(project, name).filter(regex="^(item|similar|related)_id$").to_numpy()
        assert len(ids) > 0
        assert "OLD" not in set(ids.ravel()), name
        assert "DRAFT" not in set(ids[:, -1]), name  # like a sold-out item, it has substitutes

    config = project.config.file
    config.write_text(config.read_text().replace("unlisted: unavailable", "unlisted: available"))
    assert nightrec(project, "run", "--date", "2024-03-28") == 0
    assert {"OLD", "DRAFT"} & set(table(project, "live").item_id) == {"OLD"}
    assert "The item file lacks them, such as OLD" in capsys.readouterr().err


def test_nobody_is_told_to_buy_again_what_they_sent_back(start):
    project, said = start("returned-goods", "orders.csv --set publish.exclude_seen=false", *QUICK)
    assert project.config.events[0].undo == "quantity < 0"
    assert project.config.events[0].columns.quantity == "quantity"
    assert "14 returns" in said
    assert nightrec(project, "run", "--date", "2024-03-28") == 0
    senders = set(table(project, "events").query("event_type == '(undo)'").user_id)
    lists = table(project, "live_lists").query("user_id in @senders")
    again = lists.query("list == 'buy_again'")
    assert len(senders) == again.user_id.nunique() == 14
    assert "KETTLE" not in set(again.item_id)
    for served in (lists, table(project, "live").query("user_id in @senders")):
        assert "KETTLE" not in set(served.reason_item_ids.explode())


def test_a_buyer_of_one_size_is_offered_no_other(start):
    arguments = "orders.csv --items products.csv --set models={popular:}"
    project, _ = start("product-variants", arguments)
    assert nightrec(project, "run", "--date", "2024-03-28") == 0
    tees = (table(project, n).query("item_id.str.startswith('TEE')") for n in ("events", "live"))
    buyers, offered_to = (list(each.user_id) for each in tees)
    assert len(offered_to) == len(set(offered_to)) == 12
    assert not set(buyers) & set(offered_to)
