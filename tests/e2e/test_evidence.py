"""Ranking by money, an experiment with arms, and previews. The tests follow each other."""

import json

import pytest
import yaml

from pipeline.config import load_config
from pipeline.errors import InputError
from pipeline.onboarding.demo import shop
from tests.projects import (
    NIGHTS,
    NO_NETWORK,
    client,
    contents,
    make_shop,
    nightrec,
    printed,
    table,
)
from tests.servers import browser_page

EVENTS = shop.CONFIG["events"] | {"value": "CAST(substr(item_id, 4) AS INT) % 10 + 1"}
ARMS = {
    "earners": {"publish": {"optimise": "value", "k": 4}, "lists": {"extra": {"k": 1}}},
    "trends": {"publish": {"serve": "popular"}, "lists": {"short": {"k": 2}}},
}
SETTINGS = {
    "events": EVENTS,
    "models": NO_NETWORK,
    "promotion": {"min_users": 10**6},
    "lists": {"short": {"k": 3}},
    "experiment": {"control": "popular", "share": 0.25, "arms": ARMS},
}


def price(rows):
    return rows.item_id.str[3:].astype(int) % 10 + 1


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("evidence"), **SETTINGS)
    assert nightrec(project, "run", "--date", NIGHTS[0]) == 0
    return project


def previewed(project, capsys, **changes):
    """The JSON. It fails unless the page is all that has changed in the home."""
    other = project.config.file.with_name("other.yaml")
    other.write_text(yaml.safe_dump(yaml.safe_load(project.config.file.read_text()) | changes))

    def home():
        files = contents(project.config.home_path).items()
        return {p: c for p, c in files if p.parent.name != "locks" and "preview" not in p.name}

    before, found = home(), printed(project, capsys, "preview", other, "--json")
    assert home() == before
    return json.loads(found)


@pytest.mark.parametrize(
    ("experiment", "said"),
    [
        (
            {"arms": {"b": {"publish": {"optimize": "value"}}}},
            r'arms.b: unknown key "publish.optim',
        ),
        ({"arms": {"b": {"lists": {"x": {"per": "all"}}}}}, r"arms.b: lists.x.per"),
        ({"arms": {"b": {"publish": {"optimise": "value"}}}}, "needs events.value"),
        ({"arms": {"b": {"publish": {"serve": "purs"}}}}, "not under models"),
        ({"arms": {"b": {"publish": {"every": "monday"}}}}, "cannot change every"),
        ({"arms": {"b": {"models": {}}}}, 'unknown key "experiment.arms.b.models"'),
        ({"arms": {"control": {}}}, 'cannot be called "control"'),
        ({"share": 0.2}, "give a control, or arms"),
    ],
)
def test_a_bad_arm_is_refused_by_name(tmp_path, experiment, said):
    config = shop.CONFIG | {"models": NO_NETWORK, "experiment": experiment}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(InputError, match=said):
        load_config(tmp_path / "a.yaml")


@pytest.mark.slow
def test_each_arm_has_its_own_lists_from_one_training(project):
    served = table(project, "served")
    assert served.groupby("user_id").arm.nunique().max() == 1
    assert served.groupby(["arm", "model", "list"])["rank"].max().to_dict() == {
        ("control", "popular", "live"): 10,
        ("control", "popular", "short"): 3,
        ("earners", "blend", "extra"): 1,
        ("earners", "blend", "live"): 4,
        ("earners", "blend", "short"): 3,
        ("treatment", "blend", "live"): 10,
        ("treatment", "blend", "short"): 3,
        ("trends", "popular", "live"): 10,
        ("trends", "popular", "short"): 2,
    }
    assert len(table(project, "live")) + len(table(project, "live_lists")) == len(served)
    earners = served.query("arm == 'earners' and list == 'live'")
    plain = table(project, "recommendations").query("model == 'blend' and rank <= 4")
    assert price(earners).mean() > price(plain[plain.user_id.isin(earners.user_id)]).mean() + 1


@pytest.mark.slow
def test_lift_compares_every_arm_on_clicks_and_value(project, capsys):
    found = json.loads(printed(project, capsys, "lift", "--json"))
    pairs = {(each["arm"], each["against"]): each for each in found["comparisons"]}
    assert list(pairs) == [
        *((arm, "control") for arm in ("treatment", *ARMS)),
        *((arm, "treatment") for arm in ARMS),
    ]
    arms = table(project, "served").groupby("user_id").arm.first()
    clicks = table(project, "clicks").query("clicked")
    clicks = clicks[clicks.event_time.dt.strftime("%F") > NIGHTS[0]]
    spent = price(clicks).groupby(clicks.user_id.map(arms)).sum() / arms.value_counts()
    value = pairs["earners", "treatment"]["value"]
    assert [value["treatment"], value["control"]] == pytest.approx(
        list(spent[["earners", "treatment"]])
    )
    assert (found["listed_clicks"]["verdict"], found["split"]["ok"]) == (None, True)
    registry = client(project)
    experiment = registry.get_experiment_by_name("demo").experiment_id
    (run,) = registry.search_runs([experiment], "run_name LIKE 'lift since%'")
    assert "lift-value.png" in [each.path for each in registry.list_artifacts(run.info.run_id)]


@pytest.mark.slow
def test_a_preview_shows_a_change_and_leaves_production(project, capsys):
    lists = {"short": {"k": 3, "optimise": "value"}, "mine": {"users": "segment != 'none'"}}
    found = previewed(project, capsys, lists=lists)
    live, short, mine = (found["lists"][name] for name in ("live", "short", "mine"))
    assert (live["rows"], live["changed_share"]) == (len(table(project, "live")), 0)
    assert (mine["users"], mine["changed_share"]) == (live["users"], 1)
    assert 0.2 < short["changed_share"] < 1
    assert short["gaining"][0]["after"] > short["gaining"][0]["before"]
    assert (found["trained"], found["gate"]["status"]) == ([], "passed")
    week = found["backtest"]["lists"]
    assert week["live"]["lead"]["value"] == {"mean": 0, "half_width": 0}
    assert week["short"]["value"] != week["short"]["other"]["value"]
    with browser_page(390) as page:
        page.goto((project.config.home_path / f"reports/{NIGHTS[0]}-preview.html").as_uri())
        assert "With the change" in page.locator("article").first.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.long
@pytest.mark.parametrize("change", [{"seed": 1}, {"clicks": {"threshold": 4.5}}])
def test_a_preview_trains_where_the_change_needs_it(project, capsys, change):
    found = previewed(project, capsys, **change)
    assert found["trained"] == ["popular", "blend"]
    assert found["lists"]["live"]["users"] == table(project, "live").user_id.nunique()


@pytest.mark.long
def test_a_preview_tells_of_a_gate_that_would_stop_the_night(project, capsys):
    found = previewed(project, capsys, publish={"allowlist": ["none"]})
    assert (found["gate"]["status"], found["lists"]["live"]["rows"]) == ("failed", 0)


@pytest.mark.long
def test_the_next_nights_report_has_the_experiment_and_its_plots(project):
    assert nightrec(project, "run", "--date", NIGHTS[2]) == 0
    with browser_page(390) as page:
        page.goto((project.config.home_path / f"reports/{NIGHTS[2]}.html").as_uri())
        assert page.locator("#experiment h3").count() == 5
        assert page.locator("#experiment svg").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.long
def test_a_backtest_scores_each_list_and_trains_once(project, capsys):
    def week(**lists):
        changed = make_shop(project.config.file.parent, **SETTINGS | {"lists": lists})
        return json.loads(printed(changed, capsys, "backtest", "--weeks", 1, "--json"))["weeks"][0]

    plain = week()
    kept = contents(project.config.home_path / f"nights/{plain['date']}/backtest")
    more = week(earners={"optimise": "value"}, nobody={"users": "clicks < 0"})["lists"]
    assert contents(project.config.home_path / f"nights/{plain['date']}/backtest") == kept
    assert more["live"] == plain["lists"]["live"]
    assert 0 < more["earners"]["value"] != more["live"]["value"]
    assert (more["nobody"]["users"], more["nobody"]["ndcg"]) == (0, None)
