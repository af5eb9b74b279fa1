"""The manual's example of a model of one's own, run as it is written there."""

import re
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
from pipeline.errors import InputError
from tests.models.examples import dataset, listed, rank, rings
from tests.projects import NEXT_NIGHT, make_project, nightrec, record, table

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


@pytest.mark.slow
def test_a_night_trains_registers_and_lists_it(shop_with):
    project = shop_with(models={"next_click": SETTINGS})
    project.config.resolve("shop_models.py").write_text(CODE)
    assert nightrec(project, "run", "--date", NEXT_NIGHT) == 0
    lists = table(project, "recommendations").astype({"date": str}).query("date == @NEXT_NIGHT")
    sizes = lists.groupby("model").size()
    assert sizes["next_click"] == sizes["blend"]
    assert record(project, NEXT_NIGHT, "evaluate")["models"]["next_click"]["version"] == "1"
    assert "weight.next_click" in record(project, NEXT_NIGHT, "train-blend")["settings"]
