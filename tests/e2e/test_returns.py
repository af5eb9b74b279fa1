"""A shop whose customers send things back."""

import json

import numpy as np
import pandas as pd
import pytest

from pipeline.night import run_night
from pipeline.scoring.training_data import load_split
from tests.models.examples import spelled
from tests.projects import NO_NETWORK, make_project, nightrec, printed, rows

pytestmark = pytest.mark.long
NIGHT = "2024-03-28"


@pytest.fixture(scope="module")
def orders():
    """Every third day, each of 60 users buys five of an item that is new to them."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 41)
    lines = [
        (f"u{user}", f"i{item}", f"{day:%F} 12:{user:02}", 5)
        for user in range(60)
        for day, item in zip(
            pd.date_range("2024-02-22", NIGHT)[user % 3 :: 3],
            rng.choice(40, 12, replace=False, p=shares / shares.sum()),
            strict=True,
        )
    ]
    return pd.DataFrame(lines, columns=["user", "item", "time", "quantity"])


def shop(folder, **files):
    texts = {f"events/{name}.csv": lines.to_csv(index=False) for name, lines in files.items()}
    events = {"columns": {"user": "user", "item": "item", "time": "time"}, "undo": "quantity < 0"}
    lists = {"again": {"items": "seen", "k": 20}}
    return make_project(folder, texts, events=events, models=NO_NETWORK, lists=lists)


def sent_back(lines, day, quantity=5):
    return lines.assign(time=f"{day} 23:00", quantity=-quantity)


def pairs(lines):
    return set(zip(lines.user, lines["item"], strict=True))


def test_returns_after_a_night_leave_its_backtest_as_it_was(tmp_path, orders, capsys):
    command = "backtest", "--to", "2024-03-21", "--weeks", 1, "--json"
    returns = pd.concat(
        [sent_back(orders[::4], NIGHT), sent_back(orders[:9], NIGHT).assign(item="x")]
    )
    plain, with_returns = (
        json.loads(printed(project, capsys, *command))
        for project in (
            shop(tmp_path / "a", orders=orders),
            shop(tmp_path / "b", orders=orders, returns=returns),
        )
    )
    assert with_returns["weeks"] == plain["weeks"]


def test_a_return_in_the_test_window_leaves_the_histories_at_its_start(tmp_path, orders):
    early = orders[orders.time < "2024-03-22"]
    project = shop(tmp_path, orders=orders, returns=sent_back(early[::4], "2024-03-25"))
    before = load_split(run_night(project, mode="data")).test.before
    assert sorted(spelled(before, before.histories.clicks)) == sorted(
        early.groupby("user")["item"].agg(" ".join)
    )


def test_what_was_sent_back_is_seen_and_no_click_unless_some_of_it_was_kept(tmp_path, orders):
    whole, part = orders[::12], orders[1::12]
    # These were bought before the log began.
    older = whole[~whole.user.isin(orders.user[orders["item"] == "i1"])].assign(item="i1")
    returns = pd.concat(
        [sent_back(whole, NIGHT), sent_back(older, NIGHT), sent_back(part, NIGHT, 1)]
    )
    project = shop(tmp_path, orders=orders, returns=returns)
    assert nightrec(project, "run", "--date", NIGHT) == 0
    assert len(older)
    assert not pairs(returns) & set(rows(project, "live", "user_id", "item_id"))
    assert set(rows(project, "live_lists", "user_id", "item_id")) == pairs(orders) - pairs(whole)
