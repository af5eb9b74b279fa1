import pytest

from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from models.training.trainer import Trainer, TrainingOptions
from tests.models.examples import rings


@pytest.mark.parametrize(("gain", "last", "best"), [(0, 2, 2), (0.1, 3.2, 4)])
def test_stops_early_and_keeps_the_best_epochs_weights(gain, last, best):
    data, config = rings(20), SSEPTConfig(epochs=9, patience=2, min_gain=gain, item_width=8)
    model, scores, seen = SSEPT(config, data.users, data.items), iter([1, 3, 2, last, 9]), []

    def validate():
        seen.append(model.item_table.weight.detach().clone())
        return {"ndcg_at_10": next(scores)}

    progress = Trainer(model, config, TrainingOptions(), "fit", validate).train(data.histories)
    assert (progress.best_epoch, len(progress.curve)) == (best, 4)
    assert model.item_table.weight.equal(seen[best - 1])
    assert not seen[1].equal(seen[3])
