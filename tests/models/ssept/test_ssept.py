import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from models.config import DataSize
from models.data.dataset import Entities
from models.data.features import encode_features
from models.data.vocabulary import Vocabulary
from models.layers import dropout
from models.purs.config import PURSConfig
from models.ssept.batches import Windows
from models.ssept.config import SSEPTConfig
from models.ssept.losses import Offsets, bce_loss, sampled_softmax_loss, softmax_loss
from models.ssept.model import SSEPT
from models.ssept.replacement import Replacer
from models.training.optimiser import Optimiser
from tests.models.examples import dataset, rings

NO_NOISE = {"replace_user": 0, "replace_input": 0, "replace_output": 0}


def build(data, **settings):
    torch.manual_seed(0)
    return SSEPT(SSEPTConfig(**settings), data.users, data.items).eval()


def epoch(model, data, seed=0):
    return list(model.batches(data.histories, True)(np.random.default_rng(seed))[1])


def encode(model, items, length, last_only=False):
    items = torch.tensor([items])
    windows = Windows(
        torch.tensor([0]), items, torch.zeros_like(items), torch.tensor([length]), None
    )
    return model.encode(windows, model.user_table(windows.users), last_only)[0]


def test_a_state_sees_neither_later_items_nor_padding():
    model = build(rings(), heads=2)
    states = encode(model, [1, 2, 3, 4], 4)
    changed = encode(model, [1, 2, 9, 4], 4)
    torch.testing.assert_close(changed[:2], states[:2])
    assert not torch.allclose(changed[3], states[3])
    torch.testing.assert_close(encode(model, [1, 2, 3, 4, 7, 7], 4)[:4], states)
    torch.testing.assert_close(encode(model, [1, 2, 3, 4, 7, 7], 4, last_only=True), states[3:])


def test_each_click_but_the_first_is_a_target_once_and_padding_weighs_nothing():
    data = dataset({"ann": "a b -x c d", "bob": "e f", "cy": "a"})
    pairs = []
    for batch in epoch(build(data, **NO_NOISE), data):
        counted = batch.weights > 0
        inputs = batch.windows.items.flatten()[batch.positions[counted]]
        spell = data.items.vocabulary.lookup
        pairs += map("".join, zip(spell(inputs), spell(batch.targets[counted]), strict=True))
    assert sorted(pairs) == ["ab", "bc", "cd", "ef"]


def test_long_histories_train_on_earlier_windows_with_the_given_probability():
    data = dataset({f"u{user}": "a b c d e f g" for user in range(3000)})
    model = build(data, max_length=2, window_probability=0.4, **NO_NOISE)
    starts = torch.cat([batch.windows.items[:, 0] for batch in epoch(model, data)])
    np.testing.assert_allclose(np.bincount(starts) / 3000, [0.1, 0.1, 0.1, 0.1, 0.6], atol=0.025)


def test_a_time_gap_looks_back_and_never_at_the_target():
    data = dataset({"ann": "a b c"})
    data.histories.times[:] = [100, 107, 10**9]
    (batch,) = epoch(build(data, time_gaps=True), data)
    assert batch.windows.gaps.tolist() == [[0, 4]]


def test_recent_targets_weigh_more():
    data = dataset({"ann": "a b c"})
    (batch,) = epoch(build(data, recency_days=1), data)
    assert batch.weights[0] / batch.weights[1] == pytest.approx(0.1 + 0.9 / 2)


def test_for_the_coming_days_the_last_horizons_states_are_averaged():
    data = dataset({"ann": "a b c d"})  # one a day
    averaged = build(data, next_days_share=0.8, horizon_days=2)
    windows = Windows(
        *(torch.tensor(each) for each in ([0], [[0, 1, 2, 3]], [[0] * 4], [4])), marks=None
    )
    states = averaged.encode(windows, averaged.user_table(windows.users))[0, :, :64]
    for model, wanted in ((averaged, states[2:].mean(dim=0)), (build(data), states[3])):
        scores = model.scorer()(data.histories, None)[0]
        torch.testing.assert_close(scores, model.embeddings() @ wanted)


@pytest.mark.parametrize("barring", [False, True])
def test_the_chunked_softmax_is_cross_entropy(monkeypatch, barring):
    monkeypatch.setattr("models.ssept.losses.CHUNK_LOGITS", {"cpu": 1})
    torch.manual_seed(0)
    states, items = torch.randn(300, 8, requires_grad=True), torch.randn(20, 8, requires_grad=True)
    targets, weights, excluded = (
        torch.randint(20, (300,)),
        torch.rand(300),
        torch.randint(20, (300, 3)),
    )
    mask = torch.zeros(300, 20).scatter(1, excluded, -torch.inf if barring else 0)
    logits = states @ items.T + mask.scatter(1, targets[:, None], 0)
    plain = (F.cross_entropy(logits, targets, reduction="none") * weights).sum()
    chunked = softmax_loss(states, items, targets, weights, excluded if barring else None)
    torch.testing.assert_close(chunked, plain)
    gradients = [torch.autograd.grad(2 * loss, [states, items]) for loss in (chunked, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_corrected_negatives_estimate_the_sum_over_the_catalogue():
    data = dataset({f"u{n}": f"a {'b' if n % 4 else 'cdefgh'[n % 6]}" for n in range(40)})
    model = build(data, loss="sampled_softmax", negatives=3, **NO_NOISE)
    torch.manual_seed(0)
    items, state = torch.randn(len(data.items), 4) / 2, torch.randn(1, 4)
    estimates, exact = [], []
    for seed in range(400):
        (batch,) = epoch(model, data, seed)
        target = batch.targets[:1]
        parts = items[target], items[batch.negatives], batch.log_inclusion, batch.left_out()[:1]
        loss = sampled_softmax_loss(state, *parts, torch.ones(1))
        estimates.append((loss + state @ items[target[0]]).exp().item())
        exact.append((state @ items[1:].T).exp().sum().item())  # all but `a`, which was seen
    assert np.mean(estimates) == pytest.approx(np.mean(exact), rel=0.04)


def test_binary_cross_entropy_counts_the_positive_once():
    usable = torch.tensor([[True, True, False]])
    loss = bce_loss(torch.zeros(1), torch.zeros(1, 3), usable, torch.ones(1))
    assert loss.item() == pytest.approx(3 * np.log(2))


def shares(entities, ratio, probability):
    drawn = Replacer(entities, ratio)(np.zeros(60_000, int), probability, np.random.default_rng(0))
    return np.bincount(drawn, minlength=len(entities)) / len(drawn)


def test_sse_replaces_with_one_of_the_others_uniformly():
    np.testing.assert_allclose(
        shares(Entities.plain(list("abcd")), 1, 0.6), [0.4, 0.2, 0.2, 0.2], atol=0.01
    )


def test_sse_graph_makes_a_neighbour_ratio_times_as_likely():
    # `b` shares two genres with `a`, and is still only one neighbour.
    features = encode_features({"genre": ["x|y", "x|y", "y", "z", None]}, 5)
    expected = np.array([0, 4, 4, 1, 1]) / 10
    by_features = Entities(Vocabulary("abcde"), features)
    np.testing.assert_allclose(shares(by_features, 4, 1), expected, atol=0.01)
    by_edges = Entities(Vocabulary("abcde"), features, np.array([[0, 4], [4, 0], [3, 0], [1, 2]]))
    np.testing.assert_allclose(shares(by_edges, 4, 1), expected[[0, 3, 4, 1, 2]], atol=0.01)


def test_the_three_replacement_probabilities_act_apart():
    data = dataset({"ann": "a b", "bob": "a b"}, items="a b")
    for name in NO_NOISE:
        (batch,), (plain,) = (epoch(build(data, **NO_NOISE | {name: p}), data) for p in (1, 0))
        assert {
            "replace_user": not batch.windows.users.equal(plain.windows.users),
            "replace_input": not batch.windows.items.equal(plain.windows.items),
            "replace_output": not batch.targets.equal(plain.targets),
        } == {each: each == name for each in NO_NOISE}


def test_a_step_on_large_tables_touches_only_the_rows_in_use(monkeypatch):
    monkeypatch.setattr("models.layers.LARGE_TABLE", 100)
    data = dataset({"ann": "i1 i2 i3"}, items=" ".join(f"i{n}" for n in range(500)))
    model = build(data, loss="sampled_softmax", negatives=4, weight_decay=0.5, **NO_NOISE)
    before = model.item_table.weight.detach().clone()
    model.loss(epoch(model, data)[0]).backward()
    assert model.item_table.weight.grad.is_sparse
    Optimiser(model, model.config).step(0.01)
    assert 3 <= (model.item_table.weight != before).any(dim=1).sum() <= 8


def test_presets_and_sized_defaults_yield_to_the_user():
    size = DataSize(users=6000, items=3000, clicks=10**6)
    paper = SSEPTConfig(preset="paper", blocks=3).sized_for(size)
    assert (paper.item_width, paper.user_width, paper.blocks, paper.loss) == (50, 50, 3, "bce")
    assert (paper.replace_user, paper.replace_input, paper.negatives) == (0.92, 0.1, 1)
    sasrec = SSEPTConfig(preset="sasrec").sized_for(size)
    assert (sasrec.user_width, sasrec.replace_input, sasrec.window_probability) == (0, 0, 0)
    decays = [SSEPTConfig(batch_events=batch).sized_for(size).weight_decay for batch in (128, 2048)]
    assert decays[1] / decays[0] == pytest.approx(16, rel=0.01)
    assert SSEPTConfig(item_width=16).sized_for(size).item_width == 16
    assert [SSEPTConfig().loss_for(items) for items in (3000, 10**6)] == [
        "softmax",
        "sampled_softmax",
    ]


def test_a_fit_that_peaks_at_its_third_epoch_leaves_later_stages_two():
    size = DataSize(users=4000, items=3000, clicks=400_000, horizon_days=7)
    config = SSEPTConfig().sized_for(size)
    assert math.ceil(3 * config.continue_share) == 2


@pytest.mark.parametrize(
    ("clicks", "given", "expected"),
    [
        (1_030_000, {}, (6, 6, 1)),
        (16_030_000, {}, (7.9, 3, 0.16)),
        (16_030_000, {"minutes": 200}, (200, 12, 1)),
        (16_030_000, {"epochs": 7}, (None, 7, 1)),
        (16_030_000, {"epochs": 7, "minutes": 60}, (60, 7, 0.52)),
        (16_030_000, {"preset": "sasrec"}, (None, 4, 1)),
    ],
)
def test_the_budget_sets_the_epochs_and_their_share_of_a_large_log(clicks, given, expected):
    config = SSEPTConfig(**given).sized_for(DataSize(30_000, 50_000, clicks, horizon_days=7))
    assert (config.minutes, config.epochs, config.epoch_share) == expected


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(333, 301), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_sampled_softmax_is_cross_entropy_on_corrected_logits():
    torch.manual_seed(0)
    states, own, others = (torch.randn(n, 8, requires_grad=True) for n in (300, 300, 20))
    log_inclusion, weights, excluded = -torch.rand(20), torch.rand(300), torch.randint(20, (300, 3))
    offsets, own_offsets = Offsets(torch.randn(4, 20), torch.randint(4, (300,))), torch.randn(300)
    rest = states @ others.T - log_inclusion + offsets.table[offsets.rows]
    first = (states * own).sum(dim=1) + own_offsets
    logits = torch.cat([first[:, None], rest.scatter(1, excluded, -torch.inf)[:, 1:]], dim=1)
    plain = -(logits.log_softmax(dim=1)[:, 0] * weights).sum()
    given = states, own, others, log_inclusion, excluded, weights, offsets, own_offsets
    torch.testing.assert_close(fused := sampled_softmax_loss(*given), plain)
    gradients = [torch.autograd.grad(2 * loss, [states, own, others]) for loss in (fused, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("config", [SSEPTConfig(), PURSConfig()])
@pytest.mark.parametrize(("clicks", "thinning"), [(19_000, False), (20_000, True)])
def test_short_histories_train_on_every_target(config, clicks, thinning):
    assert config.sized_for(DataSize(1000, 500, clicks, horizon_days=7)).thinning is thinning


def test_old_targets_are_taken_less_often_and_weigh_the_same_in_all():
    data = dataset({f"u{n}": " ".join("abcdefghij"[: 3 + n % 8]) for n in range(80)})

    def taken(thinning):
        model = build(data, recency_days=1, thinning=thinning, **NO_NOISE)
        counts, weights = 0, np.zeros(10)
        for batch in (each for seed in range(40) for each in epoch(model, data, seed)):
            counts += int((batch.weights > 0).sum())
            np.add.at(weights, batch.targets.numpy(), batch.weights.numpy())
        return counts, weights

    few, thinned = taken(thinning=True)
    every, whole = taken(thinning=False)
    assert few < 0.7 * every
    np.testing.assert_allclose(thinned, whole, rtol=0.1)


def test_a_short_budget_on_a_large_catalogue_buys_a_small_network():
    size = DataSize(250_000, 400_000, 16_000_000, horizon_days=7)
    given = {}, {"blocks": 3}, {"minutes": 200}, {"preset": "sasrec"}
    found = (SSEPTConfig(**each).sized_for(size) for each in given)
    assert [(c.blocks, c.negatives) for c in found] == [(1, 512), (3, 512), (2, 2048), (2, 2048)]
