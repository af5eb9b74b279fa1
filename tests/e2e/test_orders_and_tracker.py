"""Online Retail's orders beside a generated tracker, from `init` to the report."""

import html
import shutil

import numpy as np
import pandas as pd
import pytest

from pipeline.config import load_config
from pipeline.project import Project
from tests.pipeline.onboarding.test_exports import QUICK
from tests.pipeline.onboarding.test_init import init
from tests.projects import nightrec, table

pytestmark = pytest.mark.long


def tracker_of(orders):
    """A third of the orders are made on the web: a view, a login, and each line's purchase.

    A tenth of those visits have a double, who looks at the same item and never logs in.
    """
    lines = orders[orders.CustomerID.notna() & (orders.Quantity > 0)]
    lines = lines[lines.InvoiceNo.astype(int) % 3 == 0]
    user, at = lines.CustomerID.astype(int).astype(str), pd.to_datetime(lines.InvoiceDate)
    bought = pd.DataFrame(
        {"cookie_id": "c" + user, "user_id": user, "event": "purchase"}
        | {"sku": lines.StockCode, "at": at + np.timedelta64(20, "s")}
    )
    visits = bought[~lines.InvoiceNo.duplicated()]
    logins = visits.assign(event="login", sku=None, at=visits["at"] - np.timedelta64(5, "m"))
    views = visits.assign(event="view", user_id=None, at=visits["at"] - np.timedelta64(9, "m"))
    strangers = views[::10].assign(cookie_id=lambda rows: "s" + rows.index.astype(str))
    return pd.concat([views, strangers, logins, bought]).sort_values("at")


def make_exports(folder, files):
    for name in ("orders", "tracker"):
        (folder / name).mkdir(parents=True)
    for file in files:
        shutil.copyfile(file, folder / "orders" / file.name)
    orders = pd.concat(pd.read_csv(each, dtype={"InvoiceNo": str}) for each in files)
    tracker = tracker_of(orders.reset_index())
    for day, rows in tracker.groupby(tracker["at"].dt.date):
        file = folder / f"tracker/{day}.jsonl"
        rows.to_json(file, orient="records", lines=True, date_format="iso")


def test_init_and_run_need_no_edit(tmp_path, real_data):
    make_exports(tmp_path / "exports", sorted((real_data / "online-retail").glob("*.csv"))[-21:])
    assert init(tmp_path, {}, tmp_path / "exports", *QUICK) == 0
    project = Project(load_config(tmp_path / "nightrec.yaml"))
    assert nightrec(project, "run") == 0

    live, events = table(project, "live"), table(project, "events")
    assert "POST" in set(events.item_id) - set(table(project, "recommendations").item_id)
    assert {user[0] for user in live.user_id} == {"1", "s"}  # customers and strangers
    assert live.user_id.str.isalnum().all()

    sequences = table(project, "sequences")
    is_bought = (events.source == "orders") & (events.event_type == "purchase")
    clicks = sum(each.sum() for each in sequences.clicked)
    assert 0.95 * is_bought.sum() < clicks <= is_bought.sum()  # but for returns

    report = project.config.home_path / "reports/2011-12-09.html"
    titles = table(project, "items").set_index("item_id").title
    assert titles[live.item_id.mode()[0]] in html.unescape(report.read_text())
