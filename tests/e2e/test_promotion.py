"""One shop, night after night. The tests follow each other, as its nights do."""

import json

import mlflow
import pytest
import torch
from safetensors.torch import load_file, save_file

from pipeline.onboarding.demo import shop
from tests.projects import (
    LIST,
    client,
    make_shop,
    nightrec,
    printed,
    record,
    rows,
    status,
    table,
)

pytestmark = pytest.mark.slow

MODELS = {"ssept": {"epochs": 8, "batch_events": 256, "item_width": 32, "learning_rate": 0.01}}
SETTINGS = {"models": MODELS, "publish": {"serve": "ssept"}}
DAYS = [f"2025-03-{day}" for day in range(26, 32)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promotion")
    shop.generate_shop(folder, users=250, days=40)
    newcomers = "".join(f"new{n},a{n},{DAYS[1]} 10:00:00,5\n" for n in range(30))
    (folder / "data/events/new.csv").write_text(f"user_id,item_id,timestamp,rating\n{newcomers}")
    project = make_shop(folder, **SETTINGS)
    for day in DAYS[:2]:
        assert nightrec(project, "run", "--date", day) == 0
    return project


def verdict(project, version):
    tags = client(project).get_model_version("demo-ssept", version).tags
    return tags["verdict"], tags["verdict_reason"]


def champions(project):
    """As MLflow has them."""
    found = (
        client(project).get_model_version_by_alias(f"demo-{m}", "champion")
        for m in ("ssept", "popular", "blend")
    )
    return {str(each.version) for each in found}


def live(project):
    return set(rows(project, "live", "date", "model_version")).pop(), rows(project, "live", *LIST)


def test_the_second_night_starts_warm_and_is_compared_on_events_that_neither_trained_on(project):
    first, second = (record(project, day, "train-ssept") for day in DAYS[:2])
    assert second["lineage"]["start"] == f"warm, from the fit stage of {DAYS[0]}"
    assert first["stages"]["fit"]["cutoff"] < second["stages"]["fit"]["cutoff"]
    comparison = record(project, DAYS[1], "promote")["comparison"]
    assert comparison["since"] == second["stages"]["holdout"]["cutoff"]
    assert list(comparison["rows"]) == ["challenger", "champion", "popular"]
    assert (verdict(project, "2")[0], champions(project)) == ("promoted", {"2"})
    page = (project.config.home_path / f"reports/{DAYS[1]}.html").read_text()
    for heading in ("against the earlier ones", "The last weeks", "How earlier lists did"):
        assert heading in page


def test_yesterdays_model_returns_the_right_items_among_new_ids(project):
    sequences = table(project, "sequences").astype({"date": str})
    yesterday = sequences[sequences.date == DAYS[0]]
    strangers = sequences[sequences.user_id.str.startswith("new")]
    mlflow.set_tracking_uri(client(project).tracking_uri)
    model = mlflow.pyfunc.load_model("models:/demo-ssept/1")
    predicted = model.predict([*strangers.to_dict("records"), *yesterday[::-1].to_dict("records")])
    published = table(project, "recommendations").query("model == 'ssept' and model_version == '1'")
    assert len(predicted.merge(published, on=["user_id", "rank", "item_id"])) == len(published)


def test_a_challenger_with_shuffled_weights_is_refused_and_the_champion_scores(project, capsys):
    assert nightrec(project, "run", "--date", DAYS[2], "--mode", "data") == 0
    assert nightrec(project, "train", "--date", DAYS[2]) == 0
    torch.manual_seed(0)
    for path in project.config.home_path.glob(f"nights/{DAYS[2]}/models/ssept/*/weights.*"):
        weights = load_file(path)
        save_file(
            {n: w.flatten()[torch.randperm(w.numel())].view_as(w) for n, w in weights.items()}, path
        )
    assert nightrec(project, "run", "--date", DAYS[2]) == 0
    assert verdict(project, "3")[0] == "refused"
    assert verdict(project, "3")[1].startswith("Significantly worse")
    assert (str(live(project)[0][0]), live(project)[0][1], champions(project)) == (
        DAYS[2],
        "2",
        {"2"},
    )

    assert "worse" in printed(project, capsys, "compare").splitlines()[3]
    compared = json.loads(printed(project, capsys, "compare", "1", "blend:champion", "--json"))
    assert list(compared["rows"]) == ["ssept 1", "blend 2 (champion)"]
    assert nightrec(project, "compare", "99") == 2


def test_a_rollback_survives_a_rerun_and_the_next_night(project, capsys):
    first = [
        r[2:]
        for r in rows(project, "recommendations", "model_version", "model", *LIST)
        if r[:2] == ("1", "ssept")
    ]
    assert nightrec(project, "rollback") == 0
    assert live(project)[1] == first
    assert (verdict(project, "2")[0], champions(project)) == ("rolled back", {"1"})
    assert nightrec(project, "rollback") == 2

    for day in (DAYS[1], DAYS[3]):
        assert nightrec(project, "run", "--date", day) == 0
        assert (str(live(project)[0][0]), live(project)[0][1], champions(project)) == (
            day,
            "1",
            {"1"},
        )
    assert (verdict(project, "2")[0], verdict(project, "4")[0]) == ("rolled back", "held")
    assert status(project, capsys)["pinned"]

    assert nightrec(project, "promote", "--unpin", "--date", DAYS[3]) == 0
    assert nightrec(project, "publish", "--date", DAYS[3]) == 0
    assert (live(project)[0][1], champions(project)) == ("4", {"4"})
    assert not status(project, capsys)["pinned"]


def test_when_training_fails_the_champion_scores_and_one_alert_is_sent(project, hook, monkeypatch):
    monkeypatch.setenv("HOOK", hook[0])
    settings = SETTINGS | {
        "models": {"ssept": {"learning_rate": 1e30}},
        "alerts": {"webhook": "${HOOK}"},
    }
    assert (
        nightrec(make_shop(project.config.file.parent, **settings), "run", "--date", DAYS[4]) == 1
    )
    assert (str(live(project)[0][0]), live(project)[0][1]) == (DAYS[4], "4")
    (alert,) = hook[1]
    assert (alert["date"], alert["step"]) == (DAYS[4], "train")
    assert alert["next_command"] == f"nightrec run --date {DAYS[4]}"


def test_prune_keeps_what_is_live_or_needed_for_a_rollback(project, capsys):
    retention = {"lists_days": 1, "sequences_days": 1, "versions_days": 1, "replaced_days": 0}
    project = make_shop(project.config.file.parent, **SETTINGS, retention=retention)
    home, served = project.config.home_path, live(project)
    files = set(home.rglob("*.parquet")) | set(home.rglob("*.safetensors"))
    assert "would remove demo-ssept version 2" in printed(project, capsys, "prune", "--dry-run")
    assert all(path.exists() for path in files)

    assert nightrec(project, "prune") == 0
    assert status(project, capsys)["nights"] == DAYS[3:5]
    assert {str(each.version) for each in client(project).search_model_versions()} == {"1", "4"}
    assert len(list(home.glob("mlflow/**/bundle"))) == 6
    assert not list(home.glob(f"nights/{DAYS[3]}/models/*"))
    assert live(project) == served
    assert nightrec(project, "rollback", "--to", DAYS[2]) == 2
    assert nightrec(project, "rollback") == 0
    assert (str(live(project)[0][0]), live(project)[0][1]) == (DAYS[3], "1")
    assert nightrec(project, "run", "--date", DAYS[1]) == 0
    assert DAYS[1] in status(project, capsys)["nights"]
