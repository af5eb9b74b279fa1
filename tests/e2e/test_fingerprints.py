"""Every config key that a step reads must outdate it, or a change would be skipped in silence."""

import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import pytest

from pipeline import night as runner
from pipeline.config.lists import Arm
from pipeline.config.sections import Section
from pipeline.onboarding.demo import shop
from pipeline.project import Project
from pipeline.runs.context import CHAMPION, FULL, Night
from pipeline.runs.step import NightStep
from pipeline.scoring.executors import recount
from pipeline.scoring.training_data import snapshots_content
from pipeline.steps.graph import plan
from tests.projects import NEXT_NIGHT, NIGHTS, make_project, nightrec

pytestmark = pytest.mark.slow
# These say where and how quickly a step works, and not what it makes.
NO_EFFECT = r"home|locks|name|(spark|airflow|alerts|mlflow|retention|serving)\b.*|threads|device"
# These reach a step through the content of the tables that `ingest` writes.
INGESTED = r"events|(items|users)\.(path|database|columns\..*)"
OTHER_VALUES = {
    "timezone": "Asia/Tokyo",
    "publish.serve": "popular",
    "publish.allowlist": ["sku001"],
    "publish.max_per_category": 2,
    "items.unlisted": "unavailable",
    "experiment.arms": {"other": Arm()},
    "clicks.scale": (0, 9),
    "clicks.types": {"view": "click"},
    "clicks.weights": {"view": 2},
}


def sections_in(section, path=""):
    yield id(section), path
    for name, value in section:
        if isinstance(value, Section):
            yield from sections_in(value, f"{path}{name}.")


@contextmanager
def recording(config, read):
    paths = dict(sections_in(config))

    def spy(section, name):
        value = object.__getattribute__(section, name)
        is_key = name in type(section).model_fields and not isinstance(value, Section)
        if is_key and id(section) in paths:
            read.add(paths[id(section)] + name)
        return value

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Section, "__getattribute__", spy, raising=False)
        yield


def with_other_value(section, key, rest=None):
    name, _, rest = (rest or key).partition(".")
    value = getattr(section, name)
    if rest:
        value = with_other_value(value, key, rest)
    elif key in OTHER_VALUES:
        value = OTHER_VALUES[key]
    elif isinstance(value, bool):
        value = not value
    elif isinstance(value, int | float):
        value += 1
    else:
        value = [*value, "other"] if isinstance(value, list) else f"other {value}"
    return section.model_copy(update={name: value})


def keys_up_to(night, task):
    return runner._keys(night, task), [keys_up_to(night, need) for need in task.needs]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_every_key_that_a_step_reads_outdates_it(shop_with, monkeypatch, tmp_path):
    project = shop_with(
        lists={"short": {"k": 2}}, experiment={"control": "popular"}, publish={"similar": 2}
    )
    config, read = project.config, defaultdict(set)
    # This reads many keys, but only to note them for the next night's gate.
    monkeypatch.setattr("pipeline.gates.last_night._settings", lambda config: "")
    for kind in {type(task.step) for task in plan(config) if isinstance(task.step, NightStep)}:

        def run(step, night, own=kind.run):
            with recording(config, read[step]):
                return own(step, night)

        monkeypatch.setattr(kind, "run", run)
    night = runner.run_night(project, date.fromisoformat(NEXT_NIGHT))
    steps = {step.name: step for step in read}
    with recording(config, read[steps["publish"]]):  # for a champion, an executor does this
        recount({}, config, night.date, tmp_path)
    assert {"items.encoder", "seed"} <= read[steps["train"]]

    missed = []
    # A model's settings are no section. `report` and `neighbours` follow what `publish` recorded.
    for mode, names in ((FULL, steps.keys() - {"report", "neighbours"}), (CHAMPION, {"publish"})):
        for task in (task for task in plan(config, mode) if task.step.name in names):
            before = keys_up_to(replace(night, mode=mode), task)
            for key in read[task.step]:
                if re.fullmatch(rf"{NO_EFFECT}|{INGESTED}|models\..*|lists|.*_edges", key):
                    continue
                other = Night(Project(with_other_value(config, key)), night.date, mode=mode)
                if key != "experiment.control" and keys_up_to(other, task) == before:
                    missed.append((mode, task.id, key))
    assert sorted(missed) == []


def test_a_text_or_its_encoder_changes_what_models_and_backtests_are_kept_under(tmp_path):
    def content(text, **settings):
        columns = {"item": "id", "title": "title", "description": "about"}
        files = {
            "events/1.csv": "user,item,time,rating\nann,a,2024-03-01,5\n",
            "items.csv": f"id,title,about\n{text}\n",
        }
        items = {"path": "items.csv", "columns": columns} | settings
        project = make_project(tmp_path, files, items=items)
        assert nightrec(project, "ingest") == 0
        return snapshots_content(project)

    found = [content(text) for text in ("a,Tea,green", "a,Tea,black", "a,Jam,black")]
    (tmp_path / "encoder").mkdir()
    for weights in ("1", "2"):
        (tmp_path / "encoder/model.safetensors").write_text(weights)
        found.append(content("a,Jam,black", encoder="encoder"))
    assert len(set(found)) == len(found)


def test_a_finished_night_refuses_an_encoder_that_does_not_exist(shop_with, capsys):
    project = shop_with(items=shop.CONFIG["items"] | {"encoder": "empty"})
    project.config.resolve("empty").mkdir()
    assert nightrec(project, "run", "--date", NIGHTS[-1]) == 2
    assert "items.encoder: cannot load" in capsys.readouterr().err
