"""Two gloo processes under torchrun against one process."""

import numpy as np
import psutil
import pytest

from models.evaluation.measure import Judge
from models.evaluation.splits import leave_one_out
from models.ranking import Ranker
from models.registry import MODELS
from models.training.parallel import read_shard, write_shards
from models.training.stages import fit
from models.training.trainer import Run
from tests.models.examples import rings
from tests.models.test_contract import SMALL_SSEPT

SPLIT = leave_one_out(rings(), exclude_seen=True)


def test_shards_are_even_apart_and_memory_mapped(tmp_path):
    histories = SPLIT.test.data.histories
    write_shards(tmp_path, histories, 3)
    shards = [read_shard(tmp_path, rank) for rank in range(3)]
    assert sorted(np.concatenate([each.users for each in shards])) == list(histories.users)
    assert np.ptp([len(each.items) for each in shards]) <= histories.lengths.max()
    assert all(isinstance(each.items, np.memmap) for each in shards)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ssept", SMALL_SSEPT),
        ("purs", {"epochs": 10, "patience": 10, "batch_events": 128, "learning_rate": 0.01}),
    ],
)
def test_two_processes_learn_what_one_does(name, settings):
    addresses = set()

    def look(stage, metrics):
        family = {
            each.pid
            for each in psutil.Process().children(True)
            if "python" in each.name() or "pt_" in each.name()
        }
        addresses.update(
            c.laddr.ip for c in psutil.net_connections() if c.pid in family and c.status == "LISTEN"
        )

    config = MODELS[name].config(**settings)
    one, two = (
        fit(name, config, SPLIT.validation, Run(processes=n, on_epoch=look)) for n in (1, 2)
    )
    ndcg = [Judge(SPLIT.test).lists(Ranker(each.model))["ndcg_at_10"] for each in (one, two)]
    assert ndcg[1] == pytest.approx(ndcg[0], abs=0.06)
    assert ndcg[1] > 0.5
    assert two.curve[0]["loss"] == pytest.approx(one.curve[0]["loss"], rel=0.1)
    assert addresses == {"127.0.0.1"}
