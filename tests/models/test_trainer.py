import json

import pytest
import torch

from models.errors import ModelError
from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from models.store import load_model, save_model
from models.training.device import choose_device
from models.training.trainer import Run, Trainer
from tests.models.examples import rings


def test_stops_early_and_keeps_the_best_epochs_weights():
    data, config = rings(20), SSEPTConfig(epochs=9, patience=2, item_width=8)
    model, scores, seen = SSEPT(config, data.users, data.items), iter([1, 3, 2, 2, 9]), []

    def validate():
        seen.append(model.item_table.weight.detach().clone())
        return {"ndcg_at_10": next(scores)}

    progress = Trainer(model, config, Run(), "fit", validate).train(data.histories)
    assert (progress.best_epoch, len(progress.curve)) == (2, 4)
    assert model.item_table.weight.equal(seen[1])
    assert not seen[1].equal(seen[3])


def test_a_missing_gpu_is_named():
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(ModelError, match="cuda:99"):
        choose_device("cuda:99")


def test_a_model_from_a_newer_format_is_refused(tmp_path):
    data = rings(5)
    save_model("ssept", SSEPT(SSEPTConfig(), data.users, data.items), tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(description | {"format": 99}))
    with pytest.raises(ModelError, match="format 99"):
        load_model(tmp_path)
