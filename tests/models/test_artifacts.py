import json
import os

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from models.artifacts import damaged_file, load_model, save_model
from models.errors import ModelError
from models.features.features import features_of
from models.features.profile import Profile
from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from pipeline.migration.weights import convert_stage
from tests.models.examples import (
    rings,
)


def test_a_model_from_a_newer_format_is_refused(tmp_path):
    data = rings(5)
    save_model("ssept", SSEPT(SSEPTConfig(), data.users, data.items), tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(description | {"format": 99}))
    with pytest.raises(ModelError, match="format 99"):
        load_model(tmp_path)


def test_a_blend_of_format_1_keeps_each_weight_on_its_feature(models, tmp_path):
    save_model("blend", models["blend"].with_counts(None), tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(description | {"format": 1}))
    save_file({"weights": torch.arange(1.0, 20)}, tmp_path / "weights.safetensors")
    for name in convert_stage(tmp_path, tmp_path / "new"):
        (tmp_path / "new" / name).replace(tmp_path / name)
    loaded = load_model(tmp_path)
    weights = loaded.ranker.linear.by_name()
    assert loaded.base_weights == {"ssept": 1, "purs": 2}
    names = "trend_2", "missed", "together_ever_lift", "repeat", "repeat_120"
    assert [weights[name] for name in names] == [4, 9, 10, 13, 19]
    counts, data = models["blend"].counts, rings(5)
    profile = Profile(counts, data.histories_in(counts.users, counts.items))
    assert weights.keys() <= features_of(profile, np.zeros((5, 1), int), True).keys()


def test_counts_that_are_cut_short_are_damage(models, tmp_path):
    save_model("blend", models["blend"], tmp_path)
    assert damaged_file(tmp_path) is None
    os.truncate(tmp_path / "counts.safetensors", 100)
    assert damaged_file(tmp_path) == tmp_path / "counts.safetensors"


def test_loaded_models_share_their_ids_only_where_these_are_equal(tmp_path):
    data = rings(5)
    backwards = data.items.take(np.arange(len(data.items))[::-1])
    for name, items in (("a", data.items), ("b", data.items), ("c", backwards)):
        save_model("ssept", SSEPT(SSEPTConfig(), data.users, items), tmp_path / name)
    a, b, c = (load_model(tmp_path / name).items.vocabulary for name in "abc")
    assert a is b
    assert c.ids == a.ids[::-1]
