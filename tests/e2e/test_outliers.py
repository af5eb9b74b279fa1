"""A shop of 120 users is live for Friday the 28th. Each test gives a copy of it a strange 29th."""

import shutil
from datetime import datetime, timedelta

import pytest
import torch
from safetensors.torch import load_file, save_file

from pipeline.releases.ledger import live_date
from tests.projects import NIGHTS, NO_NETWORK, make_shop, nightrec, record, rows, table

FRIDAY, SATURDAY, SUNDAY = NIGHTS
JUNK = [f"junk{n}" for n in range(10)]
BURST = [(f"new{n}", item, 5) for n in range(400) for item in JUNK]
CRAWL = [("crawler", f"sku{n % 240:03}", 1) for n in range(200_000)]
STRICT = {"max_churn": 0.001}  # which any night's lists exceed


@pytest.fixture(scope="module")
def live_on_friday(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("outliers"), models=NO_NETWORK)
    assert nightrec(project, "run", "--date", FRIDAY) == 0
    return project.config.file.parent


@pytest.fixture
def shop_with(live_on_friday, tmp_path):
    def shop(events=(), name="shop", **config):
        folder = tmp_path / name
        if not folder.exists():
            shutil.copytree(live_on_friday, folder)
        start = datetime.fromisoformat(SATURDAY)
        lines = (
            f"{user},{item},{start + timedelta(seconds=0.4 * n):%Y-%m-%d %H:%M:%S},{rating}\n"
            for n, (user, item, rating) in enumerate(events)
        )
        if events:
            header = "user_id,item_id,timestamp,rating\n"
            (folder / "data/events/strange.csv").write_text(header + "".join(lines))
        return make_shop(folder, **{"models": NO_NETWORK} | config)

    return shop


def checks(project, day, gate):
    return {each["check"]: each for each in record(project, day, f"gate-{gate}")["checks"]}


def published(project):
    """What the regulars and the visitors get."""
    own = [row for row in rows(project, "live", "user_id", "rank", "item_id") if row[0][0] == "u"]
    related = rows(project, "bought_together", "date", "item_id", "rank")
    return own, rows(project, "default_list", "date", "rank", "item_id"), related


def train_and_spoil(project, model, spoil):
    """Train Saturday's models, and change the tensors of one's `served` stage alone."""
    assert nightrec(project, "run", "--date", SATURDAY, "--mode", "data") == 0
    assert nightrec(project, "train", "--date", SATURDAY) == 0
    path = project.config.home_path / f"nights/{SATURDAY}/models/{model}/served/weights.safetensors"
    save_file({name: spoil(name, each) for name, each in load_file(path).items()}, path)


@pytest.mark.slow
@pytest.mark.long
def test_a_burst_and_a_crawler_change_no_list_no_window_and_no_verdict(shop_with):
    plain, strange = shop_with(name="plain"), shop_with(BURST + CRAWL)
    for project in (plain, strange):
        assert nightrec(project, "run", "--date", SATURDAY) == 0
    assert published(strange) == published(plain)
    assert not set(table(strange, "recommendations").item_id) & set(JUNK)
    verdicts = [record(each, SATURDAY, "promote") for each in (plain, strange)]
    assert verdicts[0]["comparison"] == verdicts[1]["comparison"]
    assert verdicts[1]["comparison"]["users"] > 50
    usual, found = checks(plain, SATURDAY, "events"), checks(strange, SATURDAY, "events")
    assert found.pop("share of outliers")["advice"].startswith("204,000 of the day's")
    for name in ("share of the usual volume", "click rate drift"):
        assert found[name]["seen"] == usual[name]["seen"]


@pytest.mark.long
def test_the_champion_scores_without_the_bursts_counts(shop_with):
    project = shop_with(BURST)
    assert nightrec(project, "run", "--date", SATURDAY, "--mode", "data") == 0
    assert nightrec(project, "publish", "--date", SATURDAY, "--mode", "champion") == 0
    assert str(live_date(project)) == SATURDAY
    for name in ("recommendations", "default_list", "bought_together"):
        assert not set(table(project, name).item_id) & set(JUNK)


@pytest.mark.long
def test_a_crawler_does_not_hide_an_export_that_was_cut_short(shop_with):
    project = shop_with([(user, item, 3 + n % 3) for n, (user, item, _) in enumerate(CRAWL[:5000])])
    file = project.config.file.parent / f"data/events/{SATURDAY}.csv"
    file.write_text("".join(file.read_text().splitlines(True)[:5]))
    assert nightrec(project, "run", "--date", SATURDAY, "--allow-shrink") == 3
    assert checks(project, SATURDAY, "events")["share of the usual volume"]["status"] == "failed"


@pytest.mark.long
def test_a_sale_that_the_regulars_click_is_measured_and_goes_live(shop_with):
    sale = [(f"u{n:04}", f"sale{i}", 2 + (n + i) % 4) for n in range(90) for i in range(40)]
    project = shop_with(sale, gates=STRICT | {"max_collapse": 0.5})
    assert nightrec(project, "run", "--date", SATURDAY) == 0
    assert record(project, SATURDAY, "promote")["comparison"]["users"] >= 90
    assert table(project, "live").item_id.str.startswith("sale").any()
    assert nightrec(shop_with(), "run", "--date", SUNDAY) == 0


@pytest.mark.long
def test_a_stopped_night_goes_through_when_it_is_allowed(shop_with, capsys):
    project = shop_with(gates=STRICT)
    assert nightrec(project, "run", "--date", SATURDAY) == 3
    assert "run again with --allow-change" in capsys.readouterr().err
    assert str(live_date(project)) == FRIDAY
    for flag in ("--allow-change", "--force"):  # once given, it is remembered
        assert nightrec(project, "publish", "--date", SATURDAY, flag) == 0
        assert checks(project, SATURDAY, "lists")["churn"]["status"] == "waved through"
    assert str(live_date(project)) == SATURDAY


@pytest.mark.long
def test_a_stop_that_nobody_answers_ends_when_the_live_lists_are_stale(shop_with):
    project = shop_with(gates=STRICT)
    events = project.config.file.parent / "data/events"
    monday = (events / "2025-03-31.csv").read_text()
    (events / "2025-04-01.csv").write_text(monday.replace("2025-03-31", "2025-04-01"))
    assert nightrec(project, "run", "--date", "2025-04-01") == 0
    assert f"are of {FRIDAY}" in checks(project, "2025-04-01", "lists")["churn"]["advice"]


@pytest.mark.long
def test_a_new_allowlist_may_collapse_the_lists(shop_with):
    project = shop_with(publish={"allowlist": [f"sku{n:03}" for n in range(1, 11)]})
    assert nightrec(project, "run", "--date", SATURDAY) == 0
    found = checks(project, SATURDAY, "lists")["collapse"]
    assert (found["status"], "The config has changed" in found["advice"]) == ("warned", True)


@pytest.mark.long
@pytest.mark.parametrize("factor", [-1, torch.nan])
def test_a_challenger_whose_served_weights_alone_are_bad_is_refused(shop_with, factor):
    project = shop_with()
    is_weight = ("weights.", "ranker.mix")
    train_and_spoil(project, "blend", lambda n, t: t * factor if n.startswith(is_weight) else t)
    assert nightrec(project, "run", "--date", SATURDAY) == 0
    verdict = record(project, SATURDAY, "promote")
    assert (verdict["verdict"], "served weights" in verdict["reason"]) == ("refused", True)
    assert set(table(project, "live").model_version) == {"1"}
