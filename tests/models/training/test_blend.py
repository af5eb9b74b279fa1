import torch

from models.evaluation.splits import leave_one_out
from models.ranking.config import BlendConfig
from models.training.stages import fit, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import rings

SPLIT = leave_one_out(rings(), exclude_seen=True)


def test_a_member_that_misleads_gets_no_positive_weight(models):
    wrong = models["ssept"].grown(models["ssept"].users, models["ssept"].items)
    with torch.no_grad():
        wrong.transformer.norm.weight.neg_()
        wrong.transformer.norm.bias.neg_()
    members = {"ssept": wrong, "popular": models["popular"]}
    weights = fit(
        "blend", BlendConfig(), SPLIT.validation, TrainingOptions(), members
    ).model.settings()
    assert weights["weight.ssept"] < 0 < models["blend"].settings()["weight.ssept"]


def test_weights_come_from_the_validation_and_last_through_the_stages(models):
    members = {name: model for name, model in models.items() if name != "blend"}
    for stage in train_stages("blend", BlendConfig(), SPLIT, TrainingOptions(), members):
        assert stage.model.weight_vector().equal(models["blend"].weight_vector())
