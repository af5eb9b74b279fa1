from dataclasses import replace

import pytest
import torch

from models.data.features import encode_features
from models.data.histories import SECONDS_PER_DAY, Histories
from models.evaluation.splits import by_time, leave_one_out
from models.popular.config import PopularConfig
from models.registry import MODELS
from models.training.stages import WarmStart, fit, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import (
    dataset,
    measure,
    rings,
)


def test_stages_grow_the_vocabulary_and_an_unknown_target_is_a_miss():
    split = leave_one_out(dataset({"ann": "a b c", "bob": "b a z", "cy": "c"}), True)
    fit, holdout, served = (
        s.model for s in train_stages("popular", PopularConfig(), split, TrainingOptions())
    )
    assert sorted(holdout.items.vocabulary.ids) == ["a", "b", "c"]
    assert served.items.vocabulary.ids == [*fit.items.vocabulary.ids, "z"]
    assert measure(holdout, split.test)["recall_at_10"] == 0.5


def night(data, day):
    kept = data.with_histories(data.histories.where(data.histories.times < day * SECONDS_PER_DAY))
    return by_time(kept, day * SECONDS_PER_DAY, 2, 1, True)


@pytest.mark.parametrize("name", ["ssept", "purs"])
def test_a_warm_start_keeps_every_index_and_learns_nothing_of_the_test(name):
    config, yesterday = MODELS[name].config(epochs=1), night(rings(60), 8).validation
    start = WarmStart(
        fit(name, config, yesterday, TrainingOptions()).model, yesterday.start_time, 1
    )
    data = rings(90)
    kinds = encode_features(
        {"a new column": ["x"] * 60, "ring": [id_[:2] for id_ in data.items.vocabulary.ids]}, 60
    )
    data = replace(data, items=replace(data.items, features=kinds))
    held_out = data.histories.times >= night(data, 9).test.start_time
    other = data.with_histories(
        replace(data.histories, items=(data.histories.items + held_out) % 60)
    )
    one, two = (
        [s.model for s in train_stages(name, config, night(d, 9), TrainingOptions(), warm=start)]
        for d in (data, other)
    )

    old = start.model
    assert one[2].users.vocabulary.ids[:60] == old.users.vocabulary.ids
    assert one[2].items.features.names == [*old.items.features.names, "a new column=x"]
    same = [
        all(map(torch.equal, a.parameters(), b.parameters())) for a, b in zip(one, two, strict=True)
    ]
    assert same == [True, True, False]
    with pytest.raises(ValueError, match="validation window"):
        next(train_stages(name, config, night(data, 7), TrainingOptions(), warm=start))


def test_later_stages_weigh_the_newest_days_more_and_store_the_settings_as_given(monkeypatch):
    half_lives, weights = [], Histories.target_weights
    monkeypatch.setattr(
        Histories, "target_weights", lambda h, days: half_lives.append(days) or weights(h, days)
    )
    config = MODELS["ssept"].config(epochs=1, recency_days=7)
    stages = list(train_stages("ssept", config, night(rings(60), 9), TrainingOptions()))
    assert half_lives == pytest.approx([7, 2, 2])
    assert [stage.model.config.recency_days for stage in stages] == [7, 7, 7]
