"""Every model's stored files can lose a user, and still score the others."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from models.artifacts import load_model, save_model
from models.base import CountingModel
from models.data.features import encode_features
from models.data.files import ids_of
from models.erasure import write_without_users
from models.registry import MODELS, model_class
from tests.models.examples import dataset, rank, rings

USERS, GONE = 53, 7  # no other axis is of that length


@pytest.fixture(scope="module")
def data():
    data = rings(USERS)
    cells = {"mail": [f"u{n}@example.org" if n == GONE else None for n in range(USERS)]}
    cells["age"] = [str(20 + n) for n in range(USERS)]
    return replace(data, users=replace(data.users, features=encode_features(cells, USERS)))


def stored(name, data, folder, **settings):
    model = model_class(name)(MODELS[name].config(**settings), data.users, data.items)
    if isinstance(model, CountingModel):
        model.count(data.histories)
    model = model.recounted(data) if model.lacks_counts else model
    for parameter in model.parameters():  # some start at zero
        torch.nn.init.normal_(parameter, std=0.1)
    save_model(name, model, folder)
    return folder


def without(folder, *users):
    """A copy of the stored model, without the users."""
    copy, new = (folder.with_name(f"{folder.name}-{each}") for each in ("copy", "new"))
    assert write_without_users(folder, users.__contains__, new)
    return shutil.copytree(new, shutil.copytree(folder, copy), dirs_exist_ok=True)


@pytest.mark.parametrize("name", MODELS)
def test_the_id_and_every_row_of_the_user_go_and_the_others_stay(name, data, tmp_path):
    before = stored(name, data, tmp_path / "model")
    after = without(before, f"u{GONE}")
    assert f"u{GONE}" not in (after / "users.json").read_text()
    row = ids_of(before, "users").index(f"u{GONE}")
    assert not load_file(after / "users.safetensors")["values"][row].any()
    old, new = (load_file(each / "weights.safetensors") for each in (before, after))
    for key, tensor in old.items():
        if tensor.is_floating_point() and USERS in tensor.shape:
            differs = (tensor != new[key]).movedim(tensor.shape.index(USERS), 0)
            assert differs.reshape(USERS, -1).any(dim=1).nonzero().tolist() == [[GONE]], key

    others = data.take(np.delete(np.arange(USERS), GONE))
    scores = [rank(load_model(each), others, 5).scores for each in (before, after)]
    np.testing.assert_allclose(*scores, atol=1e-5)
    assert not write_without_users(after, lambda id_: id_ == f"u{GONE}", tmp_path / "again")


def test_the_weights_of_a_feature_that_only_the_user_had_go(data, tmp_path):
    before = stored("deepfm", data, tmp_path / "model")
    after = without(before, f"u{GONE}")
    assert json.loads((after / "users.json").read_text())["features"] == ["age", "(erased 1)"]
    old, new = (load_model(each).user_fields.tokens for each in (before, after))
    assert (old == new).all(dim=1).tolist() == [True, False]


def test_the_blends_files_do_not_grow_with_users_who_do_as_others_did(tmp_path):
    sizes = []
    for users in (60, 600):
        data = dataset({f"u{n}": f"a{n % 6} b{n % 3} c" for n in range(users)})
        files = stored("blend", data, tmp_path / str(users)).glob("[cuw]*")
        sizes.append(sum(file.stat().st_size for file in files))
    assert sizes[0] == sizes[1]


def test_an_earlier_erasure_keeps_no_share_of_a_later_user(data, tmp_path):
    before = stored("ssept", data, tmp_path / "model")
    table = load_model(without(without(before, "u0"), "u1")).user_table.weight
    torch.testing.assert_close(table[:2], table[2:].mean(dim=0).expand(2, -1))
