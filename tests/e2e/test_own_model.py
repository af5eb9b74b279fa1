"""The manual's example of a model of one's own, run as it is written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from models.errors import ModelError
from models.evaluation.splits import leave_one_out
from models.own.config import OwnConfig
from models.ranking.config import BlendConfig
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from pipeline.config.own_models import own_model_digest
from pipeline.config.secrets import without_secrets
from pipeline.errors import InputError
from tests.models.examples import dataset, listed, rank, rings
from tests.projects import (
    NEXT_NIGHT,
    NIGHTS,
    NO_NETWORK,
    command_line,
    contents,
    lists_of,
    make_project,
    nightrec,
    record,
    table,
)

SECTION = (
    (Path(__file__).parents[2] / "docs/models.md").read_text().split("## A model of your own")[1]
)
CODE, CONFIG = re.findall(r"(?s)```\w+\n(.*?)```", SECTION)[:2]
SETTINGS = yaml.safe_load(CONFIG)["models"]["next_click"]
WINDOW = leave_one_out(rings(), exclude_seen=True).validation


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("shop_models", None)


def trained(folder, code=CODE, **settings):
    make_project(folder, {"shop_models.py": code}, models={"next_click": SETTINGS})
    return fit("next_click", OwnConfig(**SETTINGS | settings), WINDOW, TrainingOptions()).model


def test_it_ranks_and_the_blend_takes_it_as_a_base_model(tmp_path):
    own = trained(tmp_path)
    assert listed(rank(own, dataset({"ann": "r1i1 r1i2"}), 1)) == ["r1i3"]
    config = BlendConfig(per_source=0, trending=1)
    blend = fit("blend", config, WINDOW, TrainingOptions(), {"next_click": own}).model
    assert "weight.next_click" in blend.settings()
    assert config.retrieval(["next_click", "din"]) == {"next_click": 100}


@pytest.mark.parametrize(
    ("code", "settings", "message"),
    [
        (
            CODE.replace("self.counts =", "self.seen = {1: 2}\n        self.counts ="),
            {},
            "set seen",
        ),
        (CODE.replace("last[:, None], items", "last, 0"), {}, "one score for each"),
        (CODE, {"smothing": 1}, "unexpected keyword argument 'smothing'"),
    ],
)
def test_a_class_that_breaks_the_contract_is_told_how(tmp_path, code, settings, message):
    with pytest.raises(ModelError, match=message):
        rank(trained(tmp_path, code, **settings), WINDOW.before, 1)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"ssep": {}}, 'Did you mean "ssept"'),
        ({"my/model": SETTINGS}, "cannot name a model"),
        ({"mine": {"class": "shop_models.py"}}, "models.mine.class"),
    ],
)
def test_a_wrong_name_is_refused(tmp_path, models, message):
    with pytest.raises(InputError, match=message):
        make_project(tmp_path, models=models)


def test_a_secret_comes_from_the_environment_and_is_never_written(tmp_path, monkeypatch):
    for secret in ({"api_key": "hunter22"}, {"stores": ["postgresql://me:hunter22@db/shop"]}):
        with pytest.raises(InputError, match=r"models\.mine\.\w+ holds a secret") as refused:
            make_project(tmp_path, models={"mine": SETTINGS | secret})
        assert "hunter22" not in str(refused.value)
    settings = SETTINGS | {"stores": [{"token": "${STORE_TOKEN}"}]}
    with pytest.raises(ModelError, match="STORE_TOKEN"):
        OwnConfig(**settings).arguments()
    monkeypatch.setenv("STORE_TOKEN", "hunter23")
    config = make_project(tmp_path, models={"mine": settings}).config
    assert config.own_models["mine"].arguments()["stores"] == [{"token": "hunter23"}]
    assert config.shareable()["models"]["mine"] == SETTINGS
    assert without_secrets("refused hunter23") == "refused ***"


def test_a_change_to_any_of_its_files_trains_it_again(tmp_path):
    files = {"shop_models.py": "import numpy\nfrom shop_parts import a", "shop_unused.py": ""}
    files |= {"shop_parts/a.py": "def f():\n    import shop_more", "shop_parts/b.py": ""}
    files |= {"shop_more.py": "import shop_models"}
    config = make_project(tmp_path, files, models={"mine": SETTINGS}).config

    def matters(name):
        before = own_model_digest(config, "mine")
        (tmp_path / name).write_text(files[name] + "\nchanged = 1")
        return own_model_digest(config, "mine") != before

    assert [name for name in files if not matters(name)] == ["shop_unused.py"]


@pytest.fixture
def listed_by_it(shop_with):
    """A shop whose night has trained it, with a setting of text and one from the environment."""
    settings = SETTINGS | {"home": "${HOME}/features", "note": "only-for-the-class"}
    project = shop_with(models={"next_click": settings})
    code = CODE.replace("smoothing=1.0", "smoothing, home, note")
    project.config.resolve("shop_models.py").write_text(code)
    assert nightrec(project, "run", "--date", NEXT_NIGHT) == 0
    return project


@pytest.mark.slow
def test_a_night_trains_registers_and_lists_it(listed_by_it):
    project = listed_by_it
    lists = table(project, "recommendations").astype({"date": str}).query("date == @NEXT_NIGHT")
    sizes = lists.groupby("model").size()
    assert sizes["next_click"] == sizes["blend"]
    assert record(project, NEXT_NIGHT, "evaluate")["models"]["next_click"]["version"] == "1"
    assert "weight.next_click" in record(project, NEXT_NIGHT, "train-blend")["settings"]
    stored = contents(project.config.home_path).items()
    holding = [
        {file.name for file, content in stored if text.encode() in content}
        for text in (os.environ["HOME"] + "/features", "only-for-the-class")
    ]
    assert holding == [set(), {"model.json"}]


@pytest.mark.slow
@pytest.mark.long
def test_a_pinned_champion_scores_after_it_has_left_the_config(listed_by_it, shop_with):
    project = listed_by_it
    for day in (NIGHTS[-1], NEXT_NIGHT):
        assert nightrec(project, "rollback", "--to", day) == 0
    before, project = lists_of(project, NEXT_NIGHT), shop_with(models=NO_NETWORK)
    for arguments in (("compare", "next_click:1"), ("run", "--date", NEXT_NIGHT)):
        # Spark's workers remember the folder, so this takes a process of its own.
        assert subprocess.run(command_line(project, *arguments)).returncode == 0
    assert lists_of(project, NEXT_NIGHT) == before
