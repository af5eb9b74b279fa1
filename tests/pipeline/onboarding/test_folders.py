"""`init` on a shop's folder whose tables are not quite what they seem."""

from datetime import datetime

import pandas as pd
import pytest

from pipeline.config import load_config
from pipeline.project import Project
from tests.pipeline.onboarding.test_init import init
from tests.projects import nightrec, table

pytestmark = pytest.mark.long

ORDERS = pd.DataFrame(
    {"order_id": n // 2, "customer_id": 101 + n // 2 % 6, "sku": f"S{n % 8}"}
    | {"created_at": datetime(2024, 3, 1 + n // 2, 10), "quantity": 2, "price": 2.5}  # noqa: DTZ001
    for n in range(48)
)
WEB = ORDERS[["sku", "created_at"]].assign(
    cookie_id=[f"k{n % 12}" for n in range(48)],
    user_id=[101 + n % 6 if n >= 36 else 0 for n in range(48)],
    event=["view", "purchase"] * 24,
)


@pytest.fixture
def start(tmp_path, capsys):
    """Save the frames, and run `init` on their folder. Returns the project and what was said."""

    def run(frames, status=0):
        (folder := tmp_path / "exports").mkdir()
        for name, frame in frames.items():
            if name.endswith(".parquet"):
                frame.to_parquet(folder / name)
            elif name.endswith(".jsonl"):
                frame.to_json(folder / name, orient="records", lines=True, date_format="iso")
            else:
                frame.to_csv(folder / name, index=False)
        assert init(tmp_path, {}, folder) == status
        project = None if status else Project(load_config(tmp_path / "nightrec.yaml"))
        return project, "".join(capsys.readouterr())

    return run


def test_returns_and_carts_are_not_taken_for_purchases(start):
    carts = ORDERS.drop(columns="order_id")
    project, said = start({"orders.csv": ORDERS, "returns.csv": ORDERS[:5], "carts.csv": carts})
    assert [(each.path, each.type, each.value) for each in project.config.events] == [
        ("exports/orders.csv", "purchase", "quantity * price"),
        ("exports/carts.csv", "visit", None),
    ]
    assert "returns.csv seems to hold returns" in said


def test_a_trackers_user_0_is_a_visitor_who_has_not_logged_in(start):
    project, _ = start({"web.parquet": WEB})
    assert nightrec(project, "ingest") == 0
    assert "0" not in set(table(project, "events").user_id)
    assert len(table(project, "logins")) == 12


def test_visitors_who_have_the_users_ids_are_pointed_out(start):
    web = WEB.drop(columns="user_id").assign(cookie_id=ORDERS.customer_id)
    _, said = start({"orders.csv": ORDERS, "web.csv": web})
    assert "6 visitors have the id of a user" in said
    assert "events[web].columns.user=cookie_id" in said


def test_a_trackers_list_of_ids_gives_events_and_none_takes_the_whole_revenue(start):
    web = WEB.drop(columns="sku").assign(skus=[["S1", "S2"]] * 48, revenue=range(10, 58))
    project, said = start({"web.jsonl": web})
    assert "96 events" in said
    assert project.config.events[0].value is None


def test_a_row_that_is_exported_again_with_a_later_stamp_counts_once(start):
    first = ORDERS.assign(id=range(48), updated_at=ORDERS.created_at)
    again = first[:9].assign(updated_at=ORDERS.created_at.max(), quantity=3)
    assert "48 events" in start({"orders.csv": pd.concat([first, again])})[1]


def test_a_change_feed_with_old_and_new_rows_is_refused(start):
    changes = ["insert", "update_preimage", "update_postimage"]
    feed = pd.concat(
        ORDERS.assign(_change_type=each, _commit_version=int(each != "insert")) for each in changes
    )
    assert "these are change records" in start({"orders.csv": feed}, status=2)[1]


def test_a_year_in_a_column_of_its_own_may_have_two_digits(start):
    parts = ORDERS.drop(columns="created_at").assign(year=24, month=3, day=ORDERS.order_id + 1)
    assert "from 2024-03-01 00:00 to 2024-03-24" in start({"orders.csv": parts})[1]


def test_the_zone_that_one_source_names_is_the_projects(start):
    project, _ = start({"orders.csv": ORDERS.assign(time_zone="America/New_York"), "web.csv": WEB})
    assert project.config.timezone == "America/New_York"


def test_a_total_on_an_orders_first_line_is_not_each_lines_value(start):
    lines = ORDERS.drop(columns=["quantity", "price"]).assign(total=range(30, 78)).astype(object)
    lines.loc[1::2, ["order_id", "customer_id", "created_at", "total"]] = None
    (source,) = start({"orders.csv": lines})[0].config.events
    assert ("total" in source.fill_down, source.value) == (True, None)


def test_a_shops_client_is_no_visitor_beside_their_email(start):
    lines = ORDERS.rename(columns={"customer_id": "client_id"})
    lines["email"] = lines.client_id.map("c{}@example.org".format)
    columns = start({"orders.csv": lines})[0].config.events[0].columns
    assert (columns.user, columns.visitor) == ("client_id", None)


def test_files_with_the_same_columns_are_told_apart_by_what_their_names_say(start):
    log = ORDERS[["customer_id", "sku", "created_at"]]
    project, _ = start({"purchases.csv": log, "views.csv": log})
    types = {each.name: each.type for each in project.config.events}
    assert types == {"purchases": "purchase", "views": "visit"}
