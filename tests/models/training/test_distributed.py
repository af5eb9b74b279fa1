"""Two gloo processes under torchrun against one process. The ranks run `rank_program.py`."""

import json
import sys
import time

import numpy as np
import psutil
import pytest
import torch

from models.artifacts import load_model
from models.errors import ModelError, NotFiniteError
from models.evaluation.splits import leave_one_out
from models.registry import MODELS
from models.training.distributed import shard, torchrun
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import (
    measure,
    rings,
)
from tests.models.training.rank_program import SETTINGS

SPLIT = leave_one_out(rings(), exclude_seen=True)
PROGRAM = "tests.models.training.rank_program"


def test_shards_are_even_and_apart():
    histories = SPLIT.test.data.histories
    shards = [shard(histories, index, 3) for index in range(3)]
    assert sorted(np.concatenate([each.users for each in shards])) == list(histories.users)
    assert np.ptp([len(each.items) for each in shards]) <= histories.lengths.max()


def test_too_few_gpus_are_named():
    with pytest.raises(ModelError, match="processes is 99"):
        torchrun(99, torch.device("cuda"), [PROGRAM])


@pytest.mark.long
def test_two_processes_learn_what_one_does_and_listen_on_loopback_only(tmp_path):
    torchrun(2, torch.device("cpu"), [PROGRAM, "learn", str(tmp_path)])
    for name, settings in SETTINGS.items():
        one = fit(name, MODELS[name].config(**settings), SPLIT.validation, TrainingOptions())
        two, other_rank = (load_model(tmp_path / f"{name}-{index}") for index in (0, 1))
        torch.testing.assert_close(two.state_dict(), other_rank.state_dict(), rtol=0, atol=0)
        assert two.config == one.model.config
        ndcg = [measure(model, SPLIT.test)["ndcg_at_10"] for model in (one.model, two)]
        assert ndcg[1] == pytest.approx(ndcg[0], abs=0.06)
        assert ndcg[1] > 0.5
        seen = json.loads((tmp_path / f"{name}-0" / "seen.json").read_text())
        assert seen["loss"] == pytest.approx(one.curve[0]["loss"], rel=0.1)
        assert seen["addresses"] == ["127.0.0.1"]


@pytest.mark.long
def test_a_loss_that_is_not_finite_reaches_the_launcher(tmp_path):
    with pytest.raises(NotFiniteError, match="learning_rate"):
        torchrun(2, torch.device("cpu"), [PROGRAM, "diverge", str(tmp_path)])


@pytest.mark.long
def test_the_ranks_end_when_the_launcher_is_killed(tmp_path):
    launcher = psutil.Popen([sys.executable, "-m", PROGRAM, "launch", str(tmp_path)])
    while launcher.poll() is None and not (tmp_path / "joined").exists():
        time.sleep(0.1)
    family = launcher.children(recursive=True)
    launcher.kill()
    launcher.wait()
    assert len(family) == 3
    _, left = psutil.wait_procs(family, timeout=30)
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
