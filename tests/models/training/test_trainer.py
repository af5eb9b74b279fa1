from models.ssept.config import SSEPTConfig
from models.ssept.model import SSEPT
from models.training.trainer import Trainer, TrainingOptions
from tests.models.examples import rings


def test_stops_early_and_keeps_the_best_epochs_weights():
    data, config = rings(20), SSEPTConfig(epochs=9, patience=2, item_width=8)
    model, scores, seen = SSEPT(config, data.users, data.items), iter([1, 3, 2, 2, 9]), []

    def validate():
        seen.append(model.item_table.weight.detach().clone())
        return {"ndcg_at_10": next(scores)}

    progress = Trainer(model, config, TrainingOptions(), "fit", validate).train(data.histories)
    assert (progress.best_epoch, len(progress.curve)) == (2, 4)
    assert model.item_table.weight.equal(seen[1])
    assert not seen[1].equal(seen[3])
