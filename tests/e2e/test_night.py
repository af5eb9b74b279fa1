"""Whole nights on real Spark, Great Expectations and MLflow."""

import json
import re
import subprocess
import sys
from datetime import date

import pandas as pd
import pytest

from pipeline.onboarding.demo import shop
from pipeline.tables.declarations import LIVE
from tests.projects import (
    HEADER,
    LIST,
    client,
    make_project,
    make_shop,
    nightrec,
    printed,
    rows,
    status,
    table,
)
from tests.servers import browser_page

PREDICT = """
import sys, mlflow, pandas
from deltalake import DeltaTable
home, out = sys.argv[1:]
sys.modules["models"] = sys.modules["pipeline"] = type(sys)("the user's own")
mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow/mlflow.db")
histories = DeltaTable(f"{home}/tables/sequences").to_pandas()
pandas.concat(
    mlflow.pyfunc.load_model(f"models:/demo-{model}@champion").predict(histories).assign(model=model)
    for model in ("ssept", "purs", "blend")
).to_parquet(out)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night") / "my shop"
    shop.generate_shop(folder, users=120, days=30)
    (folder / "data/events/extra.csv").write_text(
        "user_id,item_id,timestamp,rating\n<b>grump</b>,sku001,2025-03-30,1\n"
    )
    items = folder / "data/items.csv"
    items.write_text(re.sub(r"(sku\d+,)", r"\1<i>", items.read_text()))
    project = make_shop(folder)
    assert nightrec(project, "run") == 0
    return project


def test_every_user_gets_k_unseen_items_from_every_model(project):
    lists, events = table(project, "recommendations"), table(project, "events")
    ranks = lists.sort_values("rank").groupby(["model", "user_id"])["rank"].agg(list)
    assert ranks.tolist() == [list(range(1, 11))] * (4 * 121)
    assert lists.merge(events, on=["user_id", "item_id"]).empty
    assert set(lists.date) == {date(2025, 3, 31)}
    assert rows(project, "live", *LIST) == [
        r for r in rows(project, "recommendations", *LIST) if r[0] == "blend"
    ]
    # What a user disliked is something to go on too.
    assert set(table(project, "live").query("user_id == '<b>grump</b>'").source) == {"model"}


def test_a_champion_loads_in_a_new_process_and_gives_the_published_rows(project, tmp_path):
    arguments = [project.config.home_path, tmp_path / "out.parquet"]
    subprocess.run([sys.executable, "-c", PREDICT, *arguments], check=True, cwd=tmp_path)
    predicted, published = (
        frame[list(LIST)].sort_values(list(LIST), ignore_index=True)
        for frame in (
            pd.read_parquet(tmp_path / "out.parquet"),
            table(project, "recommendations").query("model != 'popular'"),
        )
    )
    served = (each.query("model == 'blend'") for each in (predicted, published))
    pd.testing.assert_frame_equal(*served, atol=1e-4)
    # The networks' rows are of the blend's candidates, with the scores of their own lists.
    both = predicted.merge(published, on=["model", "user_id", "item_id"])
    assert (both.groupby("model").size() > 0.7 * 1210).tolist() == [True] * 3
    assert both.score_x.to_numpy() == pytest.approx(both.score_y.to_numpy(), abs=1e-4)
    stored = {path.suffix for path in (project.config.home_path / "mlflow/artifacts").rglob("*")}
    assert not stored & {".pkl", ".pt", ".pth", ".lock"}


def test_runs_hold_metrics_curves_and_lineage(project):
    mlflow = client(project)
    runs = {
        model: mlflow.get_run(mlflow.get_model_version_by_alias(f"demo-{model}", "champion").run_id)
        for model in ("ssept", "purs", "popular")
    }
    assert all(0 < run.data.metrics["ndcg_at_10"] < 1 for run in runs.values())
    assert "auc" in runs["purs"].data.metrics
    assert runs["ssept"].info.run_name == "2025-03-31 ssept: promoted"
    shown = runs["ssept"].data.params
    assert (shown["data"], shown["data.test"]) == (
        "2025-03-02 to 2025-03-31",
        "2025-03-25 to 2025-03-31",
    )
    assert shown["epochs"] == "3"
    training = training_of(mlflow, runs["ssept"])
    losses = mlflow.get_metric_history(training.info.run_id, "fit_loss")
    assert [loss.step for loss in losses] == [1, 2, 3]
    params = training.data.params
    assert [params[f"{stage}.cutoff"][:10] for stage in ("fit", "holdout", "served")] == [
        "2025-03-18",
        "2025-03-25",
        "2025-04-01",
    ]
    assert params["table.events"] == "1"


def training_of(mlflow, run):
    query = f"tags.mlflow.parentRunId = '{run.info.run_id}'"
    return mlflow.search_runs([run.info.experiment_id], query)[0]


def test_the_blend_shows_each_sources_recall_and_each_features_importance(project):
    mlflow = client(project)
    run = mlflow.get_run(mlflow.get_model_version_by_alias("demo-blend", "champion").run_id)
    run = training_of(mlflow, run)
    recall = {k: v for k, v in run.data.metrics.items() if k.startswith("source_recall.")}
    assert 0 < recall["source_recall.ssept"] <= recall["source_recall.all"] == max(recall.values())
    importance = pd.read_json(
        mlflow.download_artifacts(run.info.run_id, "features.json"), orient="split"
    )
    assert importance.importance.sum() == pytest.approx(1, abs=0.01)
    assert "ssept" in set(importance.feature)


@pytest.mark.parametrize("flags", [[], pytest.param(["--force"], marks=pytest.mark.long)])
def test_a_second_run_leaves_the_same_rows_and_no_second_version(project, flags):
    before, version = (
        rows(project, "recommendations", *LIST, "model_version"),
        project.tables.version(LIVE),
    )
    assert nightrec(project, "run", *flags) == 0
    assert rows(project, "recommendations", *LIST, "model_version") == before
    assert len(client(project).search_model_versions()) == 4
    assert project.tables.version(LIVE) == version + len(flags)


def test_export(project, tmp_path, capsys):
    expected = rows(project, "live", "user_id", "rank", "item_id")
    readers = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "jsonl": lambda f: pd.read_json(f, lines=True),
    }
    for suffix, read in readers.items():
        file = tmp_path / f"out.{suffix}"
        options = "--date", "2025-03-31", "--model", "blend", "--to", file
        assert nightrec(project, "export", "recommendations", *options) == 0
        assert (
            sorted(read(file)[["user_id", "rank", "item_id"]].itertuples(False, None)) == expected
        )
    assert nightrec(project, "export", "sequences", "--to", tmp_path / "s.csv") == 0
    assert json.loads(
        pd.read_csv(tmp_path / "s.csv", index_col="user_id").item_ids["<b>grump</b>"]
    ) == ["sku001"]
    assert nightrec(project, "export", "live", "--to", tmp_path / "out.xls") == 2
    assert nightrec(project, "export", "live", "--model", "sept", "--to", tmp_path / "out.csv") == 2
    assert "no row with the model sept" in capsys.readouterr().err


def test_status_doctor_and_report(project, capsys):
    state = status(project, capsys)
    assert state["live_date"] == "2025-03-31"
    assert state["champions"] == {"blend": "1", "popular": "1", "purs": "1", "ssept": "1"}
    assert nightrec(project, "doctor") == 0
    page = (project.config.home_path / "reports/2025-03-31.html").read_text()
    assert "1,210 rows. It was trained on the events up to 2025-03-31" in page
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


def test_every_served_row_has_a_reason_and_show_prints_it(project, capsys):
    live, clicks = table(project, "live"), table(project, "clicks").query("clicked")
    assert set(live.reason) == {"history", "trending", "bought_with", "similar_customers"}
    has_clicked = live.user_id.isin(clicks.user_id)
    assert set(live[~has_clicked].reason) == {"trending"}
    assert live[has_clicked].unexpectedness.between(0, 2).all()
    assert live.score.between(0, 1, inclusive="neither").all()
    named = live.query("reason != 'trending'").explode("reason_item_ids")
    assert set(zip(named.user_id, named.reason_item_ids, strict=True)) <= set(
        zip(clicks.user_id, clicks.item_id, strict=True)
    )

    row = named.query("reason == 'history'").iloc[0]
    titles = dict(rows(project, "items", "item_id", "title"))
    shown = printed(project, capsys, "show", row.user_id)
    assert "blend, version 1, source model" in shown
    assert re.search(
        rf"{row['rank']}\. .*{row.item_id}.* because of {titles[row.reason_item_ids]}", shown
    )
    default = [item for _, item in rows(project, "default_list", "rank", "item_id")]
    assert re.findall(r"\[(sku\d+)\]", printed(project, capsys, "show", "a visitor")) == default
    assert len(default) == 10


def test_similar_items_and_users(project):
    for name, key in (("similar_items", "item_id"), ("similar_users", "user_id")):
        found = table(project, name).sort_values([key, "rank"])
        assert set(found.groupby(key).size()) == {10}
        assert (found[key] != found.similar_id).all()
        assert found.groupby(key).score.is_monotonic_decreasing.all()
    segment = {
        user: features[0]
        for user, features in table(project, "users")[["user_id", "features"]].values
    }
    nearest = found.query("rank == 1")
    assert (
        nearest.user_id.map(segment) == nearest.similar_id.map(segment)
    ).mean() > 0.4  # chance: 1/6


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_in_a_browser(project, width):
    report, requests = project.config.home_path / "reports/2025-03-31.html", []
    with browser_page(width) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.locator("h2").first.inner_text() == "This night's lists went live"
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#training svg").count() == 2
        assert page.locator("article").count() == 3
        assert page.locator("article .served li").first.inner_text().startswith("<i>")
        assert page.locator("i").count() == 0
    assert requests == [report.as_uri()]
    run = client(project).get_model_version("demo-blend", "1").run_id
    assert [each.path for each in client(project).list_artifacts(run, "report")] == [
        "report/2025-03-31.html"
    ]


@pytest.mark.long
def test_serendipity_goes_live_as_policy_with_no_training(project, capsys):
    def measured():
        return json.loads(printed(project, capsys, "compare", "champion", "challenger", "--json"))

    before, plain = rows(project, "live", *LIST), measured()
    project = make_shop(project.config.file.parent, publish={"serendipity": 0.3})
    assert nightrec(project, "run") == 0
    assert rows(project, "live", *LIST) != before
    assert len(client(project).search_model_versions()) == 4
    # A champion from before the change is measured under it too, so it has no head start.
    assert measured() != plain


@pytest.mark.long
def test_only_a_live_run_that_passes_the_gates_touches_production(tmp_path, capsys):
    # 23:30 UTC is already the next day in Berlin.
    log = "ann,a,2024-03-07T12:00Z,5\nbob,b,2024-03-08T12:00Z,5\ncy,c,2024-03-08T23:30:00Z,5\n"
    log = log.replace(":00Z", ":00:00Z", 2)
    settings = {"models": {"popular": {}}, "timezone": "Europe/Berlin"}
    project = make_project(tmp_path, {"events/1": HEADER + log}, **settings)
    assert nightrec(project, "run", "--date", "2024-03-08") == 0
    live = rows(project, "live", "user_id", "item_id", "model_version")
    assert live == [("ann", "b", "1"), ("bob", "a", "1")]

    assert nightrec(project, "run", "--backfill") == 0
    assert status(project, capsys)["nights"] == ["2024-03-08", "2024-03-09"]
    assert status(project, capsys)["champions"] == {"blend": "1", "popular": "1"}

    items = {"path": "items.csv", "columns": {"item": "id", "available": "stock"}}
    project = make_project(
        tmp_path, {"items.csv": "id,stock\na,0\nb,0\nc,0\n"}, items=items, **settings
    )
    assert nightrec(project, "run") == 3
    assert "users covered: saw 0" in capsys.readouterr().err
    assert rows(project, "live", "user_id", "item_id", "model_version") == live
    assert status(project, capsys)["champions"] == {"blend": "1", "popular": "1"}

    project = make_project(tmp_path, **settings)
    assert nightrec(project, "run") == 0
    newest = status(project, capsys)
    assert nightrec(project, "publish", "--date", "2024-03-08", "--force") == 0
    assert nightrec(project, "run", "--date", "2024-03-08") == 0
    assert status(project, capsys) == newest
    assert newest["live_date"] == "2024-03-09"
    alias = client(project).get_model_version_by_alias("shop-popular", "champion")
    assert str(alias.version) == newest["champions"]["popular"]

    assert nightrec(make_project(tmp_path, status={"max_age_days": 2}, **settings), "status") == 3
    assert nightrec(project, "run", "--date", "2999-01-01") == 2


def test_the_installed_command_names_a_missing_column_without_a_traceback(tmp_path):
    make_project(tmp_path, {"events/1.csv": "userId,item,time,rating\n"})
    command = [sys.executable.rpartition("/")[0] + "/nightrec", "run"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.splitlines()[1:] == [  # after the log's line on what is read
        'events/1.csv: no column "user" (found: userId, item, time, rating).',
        'Set events.columns.user in the config, perhaps to "userId".',
    ]
