from dataclasses import replace

import numpy as np
import pytest
import torch

from models.ctr.batches import Batcher, PastReader, cut_blocks
from models.ctr.network import PAIRS_AT_ONCE
from models.data.dataset import Entities
from models.data.features import encode_features
from models.data.vocabulary import Vocabulary
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import user_fraction
from models.interests import centroids, modes, unexpectedness
from models.purs.config import ABLATIONS, PURSConfig
from models.purs.model import PURS
from models.purs.parts import Embedder
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import (
    dataset,
    rank,
    rings,
)

CONFIG = PURSConfig(block=3, max_length=4, recent=2, batch_events=10_000)


def batcher(item_count, histories):
    return Batcher(CONFIG, item_count, histories, True, trend=None, shared_negatives=0)


def pasts_by_target(histories):
    """Each event's history inputs, as the mask batcher makes them."""
    blocks = cut_blocks(histories, np.array([-1]), CONFIG.block)
    past = batcher(20, histories)._batch(blocks, None, np.random.default_rng(0)).past
    return [
        [
            (past.by_target(part)[block, position] if "span" in name else part[block]).tolist()
            for name, part in past._asdict().items()
            if name != "recent"
        ]
        for block, length in enumerate(blocks.lengths)
        for position in range(length)
    ]


@pytest.mark.parametrize("target", range(9))
def test_changing_a_target_or_a_later_event_changes_none_of_its_history_inputs(target):
    histories = dataset({"ann": "a -b c d -e f g -h i j"}).histories
    later = np.arange(10) >= target
    changed = replace(
        histories, items=np.where(later, 19, histories.items), clicked=histories.clicked ^ later
    )
    before, after = pasts_by_target(histories), pasts_by_target(changed)
    assert after[: target + 1] == before[: target + 1]
    assert after[target + 1] != before[target + 1]


@pytest.mark.parametrize(("frozen", "moved"), [(False, [0, 1, 1, 1]), (True, [0, 0, 0, 0])])
def test_a_held_out_label_reaches_only_later_rows_and_none_if_frozen(frozen, moved):
    data, flipped = dataset({"ann": "a b c d e f"}), dataset({"ann": "a b -c d e f"})
    torch.manual_seed(0)
    model = PURS(CONFIG, data.users, data.items).eval()
    with torch.inference_mode():
        one, other = (
            model.click_logits(d.histories, np.array([2]), frozen) for d in (data, flipped)
        )
    assert (one != other).tolist() == moved


def test_every_event_is_a_target_once_and_seen_items_are_never_negatives():
    histories = dataset({"ann": "a -b c d e", "bob": "f"}).histories
    _, (batch,) = batcher(6, histories)(np.random.default_rng(1))
    mask = batch.labels > 0
    assert sorted(batch.candidates[..., 0][mask].tolist()) == [0, 1, 2, 3, 4, 5]
    is_ann = (batch.past.users == 0)[:, None, None]
    seen = torch.where(is_ann, batch.candidates < 5, batch.candidates == 5)
    assert batch.excluded[..., 1:].equal(seen[..., 1:])


@pytest.mark.parametrize(
    ("switches", "f", "has_factor"),
    [
        ({}, lambda x: x * (-x).exp(), True),
        (ABLATIONS["gaussian"], lambda x: (-x * x).exp(), True),
        (ABLATIONS["no_activation"], lambda x: x, True),
        (ABLATIONS["no_factor"], lambda x: x * (-x).exp(), False),
        (ABLATIONS["single_closure"], lambda x: x * (-x).exp(), True),
    ],
)
@torch.no_grad()
def test_each_ablation_changes_its_own_part_of_the_utility(switches, f, has_factor):
    data = rings(100)
    model, plain = (
        PURS(CONFIG.model_copy(update=each), data.users, data.items).eval()
        for each in (switches, ABLATIONS["no_unexpectedness"])
    )
    plain.load_state_dict(model.state_dict(), strict=False)
    ((_, state),) = model.states(data.histories)
    items = model.embed_item(torch.arange(60).expand(100, 1, -1))[0]
    liked = model.embed_item(torch.from_numpy(data.histories.clicks.padded(4)[0]))[0]
    cluster = centroids if "clusters" in switches else modes
    centres = cluster(liked / liked.norm(dim=-1, keepdim=True), state.is_liked)
    unexp = unexpectedness(
        items[:, 0] / items[:, 0].norm(dim=-1)[..., None], centres, state.is_liked
    )
    term = f(unexp) * (model._factor(state, items)[:, 0] if has_factor else 1)
    added = model.scorer()(data.histories, None) - plain.scorer()(data.histories, None)
    torch.testing.assert_close(added, term, atol=1e-3, rtol=0)


def test_a_user_is_encoded_and_clustered_once_however_many_candidates(monkeypatch):
    data, encoded = rings(20), []
    monkeypatch.setitem(PAIRS_AT_ONCE, "cpu", 100)
    model = PURS(CONFIG, data.users, data.items)
    model.encode_history.register_forward_hook(lambda _, __, found: encoded.append(len(found)))
    rank(model, data, 3)
    assert encoded == [20]


def test_the_autoencoder_learns_categories_several_values_and_numbers():
    torch.manual_seed(0)
    columns = {
        "colour": ["red", "blue"] * 3,
        "tags": ["a|b", "b", "c|a"] * 2,
        "price": ["1", "2", "4", "8", "9", "30"],
    }
    embedder = Embedder(
        Entities(Entities.plain(list("uvwxyz")).vocabulary, encode_features(columns, 6)), 8, None
    )
    optimiser, rows = torch.optim.Adam(embedder.parameters(), 0.02), torch.arange(6)
    for _ in range(300):
        optimiser.zero_grad()
        embedder.reconstruction_error(rows).backward()
        optimiser.step()
    features = embedder.features(rows)
    assert features.shape == (6, 6)
    torch.testing.assert_close(
        embedder.decoder(embedder.encoder(features)), features, atol=0.1, rtol=0
    )


def test_a_new_item_is_scored_by_its_features():
    data = rings()
    window = user_fraction(data, 0.1, True).test
    model = fit("purs", PURSConfig(epochs=3, batch_events=64), window, TrainingOptions()).model
    known = model.items.vocabulary
    twins = np.append(np.arange(60), known.indexes(["r0i1", "r1i1"]))
    items = Entities(Vocabulary([*known.ids, "r0new", "r1new"]), model.items.features.take(twins))
    histories = data.histories_in(model.users, model.items)
    with torch.inference_mode():
        scores = model.grown(model.users, items).eval().scorer()(histories, None)
    ring = np.array([id_[:2] for id_ in known.lookup(histories.items[histories.offsets[:-1]])])
    prefers_first = (scores[:, 60] > scores[:, 61]).numpy()
    assert prefers_first[ring == "r0"].all()
    assert not prefers_first[ring == "r1"].any()


def test_the_papers_preset_learns_with_sgd():
    split = user_fraction(rings(60), 0.3, True)
    stage = fit(
        "purs",
        PURSConfig(preset="paper", epochs=4, max_length=4),
        split.validation,
        TrainingOptions(),
    )
    assert Evaluator(split.test).label_metrics(stage.model)["auc"] > 0.85


def test_learns_labels_and_features_and_logs_auc_beside_unexpectedness():
    split = user_fraction(rings(), 0.3, True)
    stage = fit("purs", PURSConfig(epochs=4, batch_events=64), split.validation, TrainingOptions())
    assert Evaluator(split.test).label_metrics(stage.model)["auc"] > 0.95
    assert {"auc", "unexpectedness_at_10"} <= set(stage.curve[0])
    assert stage.model.embed_item.reconstruction_error(torch.arange(60)) < 0.1


def test_for_the_coming_days_the_last_horizons_states_are_averaged():
    data = dataset({"ann": "a b c d", "bob": "c"})  # one a day
    config = CONFIG.model_copy(update={"next_days_share": 0.8, "horizon_days": 2})
    model = PURS(config, data.users, data.items).eval()
    each = model.read(
        PastReader(config, data.histories)(
            np.arange(2), np.array([4, 5]), np.array([[3, 4], [5, 5]])
        )
    )
    ((_, state),) = model.states(data.histories)
    torch.testing.assert_close(state.context, each.context.mean(dim=1, keepdim=True))
    torch.testing.assert_close(state.lately, each.lately.mean(dim=1, keepdim=True))
