"""`backtest` beside real nights."""

import json
import shutil

import numpy as np
import pytest

from models.training.trainer import Trainer
from pipeline.experiments import backtest
from tests.projects import NEXT_NIGHT, NIGHTS, client, nightrec, printed, rows, status, table
from tests.servers import browser_page

COLD_NIGHT = NIGHTS[0]
COMMAND = "backtest", "--to", COLD_NIGHT, "--weeks"
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def published_ndcg(project, day):
    """The users and each model's NDCG@10 on all later clicks, from the tables alone."""
    events, lists = table(project, "clicks"), table(project, "recommendations")
    is_past = events.event_time.dt.strftime("%F") <= day
    seen = events[is_past].groupby("user_id").item_id.agg(set)
    clicked = events[~is_past & events.clicked].groupby("user_id").item_id.agg(set)
    truth = (clicked - seen).dropna().loc[lambda sets: sets.map(len) > 0]
    lists = lists[lists.date.astype(str) == day].sort_values("rank")
    listed = lists.groupby(["model", "user_id"]).item_id.agg(list)

    def ndcg(items, targets):
        return np.isin(items, list(targets)) @ DISCOUNTS / DISCOUNTS[: len(targets)].sum()

    return len(truth), {
        model: np.mean([ndcg(listed[model, user], targets) for user, targets in truth.items()])
        for model in set(lists.model)
    }


@pytest.mark.long
def test_it_gives_a_real_nights_figure_resumes_and_leaves_production(
    shop_with, capsys, monkeypatch
):
    project = shop_with()
    registry = client(project)

    def production():
        versions = [(each.name, each.version) for each in registry.search_model_versions()]
        written = ("live", "recommendations", "sequences", "releases")
        return status(project, capsys), sorted(versions), [len(table(project, t)) for t in written]

    before = production()
    weeks = json.loads(printed(project, capsys, *COMMAND, 2, "--json"))["weeks"]
    assert [week["date"] for week in weeks] == ["2025-03-21", COLD_NIGHT]
    users, ndcg = published_ndcg(project, COLD_NIGHT)
    # A backtest has the network's own list, where the night's may be of the blend's candidates.
    assert weeks[1]["ndcg"].pop("ssept") == pytest.approx(ndcg.pop("ssept"), rel=0.25)
    assert (weeks[1]["users"], weeks[1]["ndcg"]) == (users, pytest.approx(ndcg))
    live = weeks[1]["lists"]["live"]
    assert (live["users"], live["value"]) == (users, None)
    assert (live["ndcg"], live["other"]["ndcg"]) == pytest.approx((ndcg["blend"], ndcg["popular"]))
    assert production() == before

    monkeypatch.delattr(Trainer, "train")
    assert f"{ndcg['blend']:.4f} ± " in printed(project, capsys, *COMMAND, 2)
    experiment = registry.get_experiment_by_name("demo").experiment_id
    run = registry.search_runs([experiment], f"run_name = '{COLD_NIGHT} backtest'")[0]
    assert run.data.metrics["weekly.blend.ndcg_at_10"] == pytest.approx(ndcg["blend"])
    with browser_page(375) as page:
        page.goto((project.config.home_path / f"reports/{COLD_NIGHT}-backtest.html").as_uri())
        assert f"{ndcg['blend']:.4f}" in page.locator("#weeks tr").last.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

    assert nightrec(project, "backtest", "--to", NEXT_NIGHT) == 2
    assert "Name 2025-03-24 or an earlier date" in capsys.readouterr().err


@pytest.mark.long
def test_later_events_change_none_of_a_weeks_lists(shop_with, monkeypatch):
    project, made, lists_of = shop_with(publish={"exclude_seen": False}), [], backtest.lists_of

    def watched(night, evaluator, models):
        lists, past = lists_of(night, evaluator, models), evaluator.past
        users, ids = past.users.vocabulary.lookup(past.histories.users), past.items.vocabulary.ids
        made.append(
            {
                (name, user, tuple(ids[item] for item in items if item >= 0))
                for name in lists
                for user, items in zip(users, lists[name], strict=True)
            }
        )
        return lists

    monkeypatch.setattr(backtest, "lists_of", watched)
    assert nightrec(project, *COMMAND, 1) == 0
    shutil.rmtree(project.config.home_path / f"nights/{COLD_NIGHT}/backtest")
    users = [user for (user,) in rows(project, "users", "user_id")]
    rush = [f"{u},{item},{NIGHTS[1]},5\n" for u in [*users, "new"] for item in ("sku007", "new")]
    late = project.config.file.parent / "data/events/late.csv"
    late.write_text("".join(["user_id,item_id,timestamp,rating\n", *rush]))
    assert nightrec(project, *COMMAND, 1) == 0
    assert {name for name, *_ in made[0]} == {"ssept", "popular", "blend", "own"}
    assert all(len(set(items)) == 10 for *_, items in made[0])
    assert made[0] < made[1]  # more users are measured, and the others' lists are as they were
