"""A night whose training is shared by two processes."""

import pytest

from tests.projects import ONE_NETWORK, make_shop, nightrec, record, table

pytestmark = pytest.mark.long


def test_two_ranks_train_every_stage_of_a_night(tmp_path):
    models = {"ssept": ONE_NETWORK["ssept"] | {"epochs": 4}}
    project = make_shop(tmp_path, models=models, training={"processes": 2})
    assert nightrec(project, "run") == 0
    stages = record(project, "2025-03-31", "train-ssept")["stages"]
    assert all(stages[name]["curve"] for name in ("fit", "holdout", "served"))
    first, *_, last = stages["fit"]["curve"]
    assert last["loss"] < first["loss"]
    assert len(table(project, "live")) == 120 * 10
    assert not project.storage.find("staging/*")
