"""What someone on call reads: the report in each state, the steps' logs, and MLflow's pages."""

import os
import re

import pytest

from pipeline.releases import comparison
from tests.projects import NEXT_NIGHT, NIGHTS, client, nightrec, printed, record
from tests.servers import browser_page

pytestmark = pytest.mark.long


def banner(project, day, state):
    """The text above the sections. With NIGHTREC_PICTURES, it also saves the page there."""
    for width in (1280, 390):
        with browser_page(width) as page:
            page.goto((project.config.home_path / f"reports/{day}.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert len(page.locator("h1 .date").evaluate("e => [...e.getClientRects()]")) == 1
            if folder := os.environ.get("NIGHTREC_PICTURES"):
                page.screenshot(path=f"{folder}/{state}-{width}.png", full_page=True)
            text = " ".join(page.locator("#rollback, #failure, #verdict").all_inner_texts())
            kind = page.locator("#verdict").get_attribute("class")
    return kind, " ".join(text.split())


def test_live_and_rolled_back(shop_with):
    project = shop_with()
    kind, text = banner(project, NIGHTS[0], "first")
    assert (kind, text.split(" The model")[0]) == ("good", "This night's lists went live")
    assert "These are the first models. No check warned." in text
    assert "blend, version 3, made 800 rows" in banner(project, NIGHTS[2], "live")[1]
    assert nightrec(project, "rollback", "--to", NIGHTS[1]) == 0
    text = banner(project, NIGHTS[2], "rolled-back")[1]
    assert re.match(f"These lists were rolled back on .* lists of {NIGHTS[1]} went live", text)
    assert banner(project, NIGHTS[1], "restored")[1].startswith("A rollback brought these")


def test_warned_and_refused_and_each_steps_last_line(shop_with, monkeypatch, capsys):
    monkeypatch.setattr(comparison, "judge_challenger", lambda *_: (False, "Significantly worse."))
    own = {"table": "lists", "type": "expect_column_max_to_be_between", "action": "warn"}
    own["kwargs"] = {"column": "rank", "max_value": 5}
    project = shop_with(gates={"expectations": [own]})
    assert nightrec(project, "run") == 0
    ended = dict(re.findall(rf"{NEXT_NIGHT} ([\w ]+) took [\d.]+ s: (.*)", capsys.readouterr().err))
    assert ended["sequences"] == "the histories of 80 users"
    numbered = {name for name, line in ended.items() if re.search(r"\d", line)}
    assert numbered >= {"validate", "clicks", "counts", "train blend", "publish", "report"}
    kind, text = banner(project, NEXT_NIGHT, "warned-refused")
    assert kind == "doubtful"
    assert "Tonight's models were refused, so the earlier ones stay" in text
    assert "It saw 10" in text


@pytest.mark.parametrize("step", ["ingest", "wait_for_input"])
def test_a_failure_before_any_record_says_what_is_still_served(shop_with, step):
    project = shop_with()
    project.config.resolve("data/events/bad.csv").write_text("a,b\n1,2\n")
    command = ["run"] if step == "ingest" else ["alert", "--step", step]
    assert nightrec(project, *command, "--date", NEXT_NIGHT) == (2 if step == "ingest" else 0)
    kind, text = banner(project, NEXT_NIGHT, f"failed-{step}")
    assert kind == "bad"
    assert text.startswith(
        f"This night failed in {step} The lists of {NIGHTS[2]} are still served."
    )


def test_mlflow_says_what_is_served_and_prune_bounds_its_runs(shop_with, capsys):
    days = dict.fromkeys(("versions_days", "runs_days", "rollbacks"), 1)
    registry = client(project := shop_with(retention=days))
    experiment = registry.get_experiment_by_name("demo")
    assert registry.get_registered_model("demo-blend").description.startswith("SERVED")
    assert "demo-blend is" in registry.get_registered_model("demo-ssept").description
    run = registry.get_run(registry.get_model_version("demo-ssept", "1").run_id)
    assert f"to {NIGHTS[0]}" in run.data.tags["mlflow.note.content"]
    seconds = record(project, NIGHTS[0], "train-ssept")["seconds"]
    assert run.info.end_time - run.info.start_time == pytest.approx(1000 * seconds, abs=2)

    assert "3 runs in MLflow" in printed(project, capsys, "prune")
    left = registry.search_runs([experiment.experiment_id], run_view_type=3)
    assert {each.info.run_name[:10] for each in left} == set(NIGHTS[1:])
    assert nightrec(project, "rollback") == 0
