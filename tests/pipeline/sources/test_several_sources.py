"""Orders beside a tracker: logins, purchases that both report, money, names, gates and erasure."""

import json
from datetime import date

import pytest

from pipeline.experiments import backtest
from pipeline.histories.labels import labels_as_of
from pipeline.scheduling.arrival import awaited_sources
from tests.models.examples import spelled
from tests.projects import make_project, nightrec, record, rows, table

pytestmark = pytest.mark.slow

ORDERS = {
    "name": "orders",
    "path": "orders",
    "type": "purchase",
    "value": "qty * `unit price`",
    "undo": "qty < 0",
    "columns": {"user": "who", "item": "sku", "time": "at", "basket": "no", "title": "name"},
}
WEB = {
    "name": "web",
    "path": "web",
    "columns": {"user": "user", "visitor": "cookie", "item": "sku", "time": "at", "type": "event"},
}
TYPES = {"types": {"purchase": "click", "view": "click"}}
LENIENT = {"actions": {"freshness": "warn"}}


def orders(*lines):
    return "no,who,sku,at,qty,unit price,name\n" + "".join(f"{line}\n" for line in lines)


def tracker(*lines):
    keys = "cookie", "user", "event", "sku", "at"
    records = ({k: v for k, v in zip(keys, line.split(","), strict=True) if v} for line in lines)
    return "".join(json.dumps(each) + "\n" for each in records)


def shop(folder, files, **config):
    return make_project(folder, files, events=[ORDERS, WEB], clicks=TYPES, **config)


def histories(project, day, column="item_ids"):
    assert nightrec(project, "backfill", "--from", day, "--to", day, "--mode", "data") == 0
    night = table(project, "sequences").query(f"date.astype('str') == '{day}'")
    return {user: list(each) for user, each in zip(night.user_id, night[column], strict=True)}


def test_a_visitor_is_the_user_from_the_night_of_the_login_until_the_device_is_shared(tmp_path):
    files = {
        "orders/1.csv": orders("1,ann,mug,2024-03-01 09:00,1,4,Mug"),
        "web/1.jsonl": tracker(
            "k1,,view,pot,2024-03-01 10:00",
            "old,,view,pot,2024-02-20 10:00",
            "ann,,view,cap,2024-03-01 11:00",
        ),
        "web/2.jsonl": tracker("k1,ann,login,,2024-03-02 10:00", "k1,,view,tea,2024-03-02 11:00"),
    }
    project = shop(tmp_path, files, gates=LENIENT, retention={"visitor_days": 5})
    assert histories(project, "2024-03-02") == {"ann": ["mug", "pot", "tea"]}
    assert histories(project, "2024-03-01") == {"ann": ["mug"], "k1": ["pot"]}
    counts = rows(project, "source_files", "source", "filtered", "kept")
    assert counts == [("orders", 0, 1), ("web", 0, 3), ("web", 1, 1)]

    # A late login changes a night that was built, though it adds no event.
    (tmp_path / "web/3.jsonl").write_text(tracker("k1,bob,login,,2024-03-02 12:00"))
    assert histories(project, "2024-03-02") == {"ann": ["mug"], "k1": ["pot", "tea"]}
    assert nightrec(project, "forget", "web/3.jsonl") == 0
    assert rows(project, "logins", "visitor_id", "user_id") == [("k1", "ann")]


def shop_with_a_late_login(folder, login_day):
    """Everyone buys one aisle's items. Ann has bought a gift, and `k1` browses the tea aisle."""
    aisles = [[f"{aisle}{n}" for n in range(6)] for aisle in ("tea", "bike")]
    lines = [
        f"{user}-{day},u{user},{aisles[user % 2][(user // 2 + day) % 6]},"
        f"2024-03-{1 + user % 6 + 6 * day:02} 10:00,1,4,"
        for user in range(60)
        for day in range(4)
    ]
    views = [f"k1,,view,tea{n},2024-03-0{n + 1} 10:00" for n in range(3)]
    files = {
        "orders/1.csv": orders(*lines, "0,ann,gift,2024-03-01 09:00,1,4,"),
        "web/1.jsonl": tracker(*views, f"k1,ann,login,,2024-03-{login_day} 10:00"),
    }
    return shop(folder, files, gates=LENIENT, models={"blend": {}}, publish={"k": 3})


@pytest.mark.long
def test_browsing_shapes_the_users_list_after_the_login_and_not_before(tmp_path):
    project = shop_with_a_late_login(tmp_path, 24)

    def lists(day):
        assert nightrec(project, "run", "--date", day) == 0
        return table(project, "live").groupby("user_id").item_id.agg(set)

    unseen_teas = {"tea3", "tea4", "tea5"}
    before = lists("2024-03-23")
    assert before["k1"] == unseen_teas != before["ann"]
    after = lists("2024-03-24")
    assert (after["ann"], "k1" in after) == (unseen_teas, False)


@pytest.mark.long
def test_a_backtest_knows_only_the_logins_of_each_week(tmp_path, monkeypatch):
    project, known = shop_with_a_late_login(tmp_path, 15), []
    monkeypatch.setattr(backtest, "_week", lambda _, window, __: known.append(window.before))
    backtest.backtest(project, date(2024, 3, 17), 2)
    found = [spelled(data, data.histories) for data in known]
    assert [[each for each in week if "gift" in each] for week in found] == [
        ["gift"],
        ["gift tea0 tea1 tea2"],
    ]


def test_a_purchase_counts_once_and_a_return_takes_its_value_back(tmp_path):
    files = {
        "orders/1.csv": orders(
            '1,ann,pot,2024-03-01 10:00,4,"$1,200.50",Pot',
            "2,ann,mug,2024-03-01 12:00,1,4,Mug",
            "3,ann,pot,2024-03-02 10:00,-1,1200.50,Teapot",
            "4,ann,mug,2024-03-02 11:00,-1,4,",
            "5,ann,cap,2024-03-02 12:00,1,soon,Cap",
        ),
        "web/1.jsonl": tracker(
            "k1,ann,view,pot,2024-03-01 09:58",
            "k1,,purchase,pot,2024-03-01 10:01",
            "k1,ann,purchase,pot,2024-03-02 18:00",
        ),
    }
    project = shop(tmp_path, files, gates={"max_reject_share": 0.5})
    assert histories(project, "2024-03-02") == {"ann": ["pot", "pot", "mug", "pot"]}
    assert histories(project, "2024-03-02", "values")["ann"][1:3] == [3601.5, 0]
    assert table(project, "events").value.sum() == 3601.5
    assert rows(project, "rejects", "source", "reason") == [
        ("orders", "unreadable number in unit price")
    ]
    assert rows(project, "items", "item_id", "title") == [("mug", "Mug"), ("pot", "Teapot")]
    assert labels_as_of(project.tables, date(2024, 3, 1))["title"].to_pylist() == ["Mug", "Pot"]
    assert record(project, "2024-03-02", "validate")["sources"]["web"]["kept"] == 3


def test_a_tracker_that_stops_is_noticed_while_orders_go_on(tmp_path, capsys):
    days = [f"2024-03-{n:02} 10:00" for n in range(1, 25)]
    files = {
        "orders/1.csv": orders(*(f"{n},ann,mug,{at},1,4,Mug" for n, at in enumerate(days))),
        "web/1.jsonl": tracker(*(f"k1,,view,pot,{at}" for at in days[:-2])),
    }
    project = shop(tmp_path, files)
    assert nightrec(project, "run", "--mode", "data") == 3
    said = capsys.readouterr().err
    assert "days missed, web: saw 2" in said
    assert "days missed, orders" not in said
    assert [each.name for each in awaited_sources(project, date(2024, 3, 24))] == ["web"]
    ended = make_project(tmp_path, events=[ORDERS, WEB | {"ended": True}], clicks=TYPES)
    assert nightrec(ended, "run", "--mode", "data") == 0
    assert not awaited_sources(ended, date(2024, 3, 24))


def test_erasing_a_user_erases_their_visitors_and_those_that_turn_out_to_be(tmp_path):
    files = {
        "orders/1.csv": orders("1,bob,mug,2024-03-01 09:00,1,4,Mug"),
        "web/1.jsonl": tracker(
            "k1,,view,pot,2024-03-01 10:00",
            "k1,ann,login,,2024-03-01 11:00",
            "k2,,view,pot,2024-03-01 12:00",
            "k3,,view,pot,2024-03-01 13:00",
        ),
    }
    project = shop(tmp_path, files)
    assert (nightrec(project, "ingest"), nightrec(project, "erase", "ann")) == (0, 0)
    assert rows(project, "events", "user_id") == [("bob",), ("k2",), ("k3",)]
    later = "k1,,view,tea,2024-03-02 09:00", "k2,ann,login,,2024-03-02 10:00"
    (tmp_path / "web/2.jsonl").write_text(tracker(*later, "k2,,view,tea,2024-03-02 11:00"))
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id") == [("bob",), ("k3",)]
    assert table(project, "logins").empty


def test_sources_have_their_own_ids_may_share_a_file_and_are_refused_together(tmp_path, capsys):
    columns = {"user": "user", "item": "item", "time": "time", "id": "id"}
    sources = [
        {"name": name, "path": "log", "columns": columns, "where": f"kind = '{name}'"}
        for name in "ab"
    ]
    log = "id,user,item,time,kind\n1,ann,mug,2024-03-01,a\n1,ann,pot,2024-03-01,b\n"
    assert (
        nightrec(
            make_project(tmp_path, {"log/1": log}, events=sources[0] | {"name": "x"}), "ingest"
        )
        == 0
    )
    project = make_project(tmp_path, events=sources)
    assert nightrec(project, "ingest") == 0
    stored = [("a", "mug", "log/1"), ("b", "pot", "log/1 (b)")]
    assert rows(project, "events", "source", "item_id", "source_file") == stored

    sources[1]["columns"] = columns | {"item": "sku"}
    assert (
        nightrec(
            make_project(tmp_path, {"log/2": log.replace("1,", "2,")}, events=sources), "ingest"
        )
        == 2
    )
    assert "Set events[b].columns.item" in capsys.readouterr().err
    assert rows(project, "events", "source", "item_id", "source_file") == stored


def test_a_rolling_export_keeps_the_logins_that_it_drops(tmp_path):
    first = tracker("k1,ann,login,,2024-03-01 10:00", "k1,,view,pot,2024-03-02 10:00")
    project = shop(tmp_path, {"orders/1.csv": orders(), "web/last.jsonl": first})
    assert nightrec(project, "ingest") == 0
    later = tracker("k1,,view,pot,2024-03-02 10:00", "k1,,view,tea,2024-03-03 10:00")
    (tmp_path / "web/last.jsonl").write_text(later)
    assert histories(project, "2024-03-03") == {"ann": ["pot", "tea"]}


@pytest.mark.long
def test_an_erased_users_new_visitor_stays_out_of_every_source(tmp_path):
    sources = [WEB | {"name": "app", "path": "app"}, WEB]
    files = {f"{name}/1.jsonl": tracker("k3,,view,pot,2024-03-01") for name in ("app", "web")}
    project = make_project(tmp_path, files, events=sources, clicks=TYPES)
    assert (nightrec(project, "ingest"), nightrec(project, "erase", "ann")) == (0, 0)
    (tmp_path / "app/2.jsonl").write_text(tracker("k2,,view,tea,2024-03-02 09:00"))
    (tmp_path / "web/2.jsonl").write_text(tracker("k2,ann,login,,2024-03-02 10:00"))
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id") == [("k3",), ("k3",)]


@pytest.mark.long
def test_a_table_of_returns_is_a_source_that_undoes(tmp_path):
    returns = ORDERS | {"name": "returns", "path": "returns", "undo": "true"}
    returns["columns"] = ORDERS["columns"] | {"quantity": "qty"}
    files = {
        "orders/1.csv": orders("1,ann,pot,2024-03-01 10:00,4,10,Pot"),
        "returns/1.csv": orders("1,ann,pot,2024-03-02 10:00,1,10,Pot"),
    }
    project = make_project(tmp_path, files, events=[ORDERS, returns], clicks=TYPES)
    assert histories(project, "2024-03-02", "values") == {"ann": [30]}


@pytest.mark.long
def test_erasing_a_user_spares_the_user_who_has_their_visitors_id(tmp_path):
    files = {
        "orders/1.csv": orders("1,7,pot,2024-03-01 10:00,1,10,Pot"),
        "web/1.jsonl": tracker("7,ann,view,tea,2024-03-02 10:00"),
    }
    project = shop(tmp_path, files)
    assert (nightrec(project, "ingest"), nightrec(project, "erase", "ann")) == (0, 0)
    assert rows(project, "events", "user_id") == [("7",)]
    (tmp_path / "web/2.jsonl").write_text(tracker("7,ann,view,tea,2024-03-03 10:00"))
    assert nightrec(project, "ingest") == 0
    assert rows(project, "events", "user_id") == [("7",)]


@pytest.mark.long
def test_an_order_counts_once_though_the_tracker_knows_only_its_visitor(tmp_path):
    web = WEB | {"columns": WEB["columns"] | {"basket": "no"}}
    files = {
        "orders/1.csv": orders("1,ann,mug,2024-03-01 10:00,1,4,Mug"),
        "web/1.csv": "cookie,user,event,sku,at,no\n"
        "k9,,view,mug,2024-03-01 09:00,1\n"
        "k9,,purchase,mug,2024-03-01 10:01,1\n"
        "k8,,purchase,mug,2024-03-01 10:02,2\n",
    }
    project = make_project(tmp_path, files, events=[ORDERS, web], clicks=TYPES)
    assert histories(project, "2024-03-01") == {"ann": ["mug"], "k9": ["mug"], "k8": ["mug"]}
