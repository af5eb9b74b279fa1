"""Every network, its evaluation and its scoring under CUDA's rules: simulated, and real."""

import warnings
from collections import Counter
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest
import torch

from models.artifacts import load_model, save_model
from models.base import Network
from models.config import DataSize
from models.data.histories import SECONDS_PER_DAY
from models.device import CPU, to_device
from models.evaluation.evaluator import Evaluator
from models.evaluation.splits import by_time
from models.ranking.reasons import Reasoner
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN, ItemRules, Policy
from models.registry import MODELS, model_class
from models.training.optimiser import Optimiser
from models.training.stages import fit, size_of, train_stages
from models.training.trainer import TrainingOptions
from tests.models.examples import listed, rings
from tests.models.simulated_cuda import CUDA, SimulatedCuda

SPLIT = by_time(rings(60), 12 * SECONDS_PER_DAY, 2, 5, exclude_seen=True)
NETWORKS = [(name, {}) for name in MODELS if issubclass(model_class(name), Network)]
NETWORKS += [("ssept", {"loss": "sampled_softmax", "negatives": 20, "time_gaps": True})]
NETWORKS += [("ssept", {"preset": "paper"}), ("purs", {"preset": "paper", "batch_events": 128})]
every_network = pytest.mark.parametrize(("name", "settings"), NETWORKS)


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def waits(request, monkeypatch):
    """Gives a block in which the host's waits for the device are counted."""
    mode = SimulatedCuda()

    @contextmanager
    def simulated():
        mode.waits.clear()
        yield mode.waits

    @contextmanager
    def real():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            yield (found := Counter())
            torch.cuda.set_sync_debug_mode("default")
        found.update(f"{w.filename}:{w.lineno}" for w in caught if "synchroniz" in str(w.message))

    if request.param == "real":
        yield real
        return
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: False)
    monkeypatch.setattr(  # it asks for the device in C++
        "torch.nn.utils.clip_grad._group_tensors_by_device_and_dtype",
        lambda lists: {(CUDA, torch.float32): (lists, [])},
    )
    with mode, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*CUDA is not available")
        yield simulated


def test_cuda_refuses_a_mix_of_devices_and_makes_the_host_wait(waits):
    own, host = torch.ones(3, device=CUDA), torch.ones(3)
    for wrong in (lambda: own + host, own.numpy, lambda: host[own.long()], lambda: own[:1] @ host):
        with pytest.raises((RuntimeError, TypeError)):
            wrong()
    for slow in (own.sum().item, own.cpu, own.nonzero, lambda: own[own > 0], lambda: host.to(CUDA)):
        with waits() as found:
            slow()
        assert found


@every_network
def test_a_step_of_training_never_waits(waits, name, settings):
    data, config = SPLIT.test.before.continuing(), MODELS[name].config(**settings)
    config = config.sized_for(size_of(SPLIT.test))
    network = model_class(name)(config, data.users, data.items).to(CUDA)
    network.count(data.histories)
    _, batches = network.batches(data.histories, True)(np.random.default_rng(0))
    optimiser = Optimiser(network, config)
    with waits() as found:
        for batch in islice(batches, 2):
            with torch.autocast("cuda", torch.bfloat16):
                loss = network.loss(to_device(batch, CUDA))
            loss.backward()
            optimiser.step(0.001)
    assert found == {}
    assert loss.is_cuda
    assert loss.isfinite()


@every_network
def test_trains_and_is_measured_on_the_device_as_on_a_cpu(waits, tmp_path, name, settings):
    options = TrainingOptions(device=CUDA, checkpoints=tmp_path / "checkpoints")
    _, holdout, _ = train_stages(name, MODELS[name].config(**settings, epochs=1), SPLIT, options)
    save_model(name, holdout.model, tmp_path)
    evaluator, measured = Evaluator(SPLIT.test), []
    for device in (CPU, CUDA):
        model = load_model(tmp_path, device)
        with waits() as found:
            lists = evaluator.list_metrics(Recommender({name: model}, Policy(10, True)), [name])
        measured.append(lists[name] | evaluator.label_metrics(model))
    assert measured[1] == pytest.approx(measured[0], abs=0.02)
    assert 0 < found.total() < len(evaluator.truth)  # a few for each batch, and none for a user


def test_the_blend_is_fitted_and_serves_with_its_networks_on_the_device(waits, tmp_path):
    data, on_device = SPLIT.test.before, {}
    for name in ("ssept", "purs", "popular", "blend"):
        config = MODELS[name].config(**{"epochs": 2} if name in ("ssept", "purs") else {})
        stage = fit(name, config, SPLIT.validation, TrainingOptions(device=CUDA), dict(on_device))
        save_model(name, stage.model, tmp_path / name)
        on_device[name] = load_model(tmp_path / name, CUDA)
    rules = ItemRules(categories={id_: (id_[:2],) for id_ in data.items.vocabulary.ids})
    named = {
        "discover": Policy(5, True, discovery=0.5),
        "by_ring": Policy(2, True, rules, per_category=True),
    }
    wanted, served = {name: [MAIN, *named] for name in on_device}, []
    for models in ({name: load_model(tmp_path / name) for name in on_device}, on_device):
        found = Recommender(models, Policy(5, True), named).all_lists(data, wanted)
        reasons = Reasoner("blend", models).explain(
            data, found["blend"][MAIN], found["popular"][MAIN]
        )
        rows = [row for lists in found["blend"].values() for row in listed(lists)]
        served.append([*rows, *reasons.kinds[:, 0]])
    assert on_device["ssept"].device.type == on_device["purs"].device.type == "cuda"
    assert np.mean([one == other for one, other in zip(*served, strict=True)]) > 0.95


def test_a_gru_stays_in_float32_under_autocast(models):
    """On CUDA, autocast would make it float16, whatever is asked for."""
    encoder, seen = models["purs"].encode_history, []

    def note(_, inputs):
        seen.append((inputs[0].dtype, torch.is_autocast_enabled("cpu")))

    with (
        encoder.onward.register_forward_pre_hook(note),
        encoder.backward.register_forward_pre_hook(note),
        torch.autocast("cpu", torch.bfloat16),
    ):
        encoder(torch.ones(1, 2, 32, dtype=torch.bfloat16), torch.ones(1, 2, dtype=torch.bool))
    assert seen == [(torch.float32, False)] * 2


@pytest.mark.parametrize(
    ("name", "clicks", "on_cpu", "on_gpu"),
    [
        ("ssept", 100_000, 512, 512),
        ("ssept", 8_000_000, 2048, 16_384),
        ("purs", 100_000, 1024, 1024),
        ("purs", 20_000_000, 1024, 16_384),
    ],
)
def test_a_large_log_gets_larger_batches_on_a_gpu(name, clicks, on_cpu, on_gpu):
    config, size = MODELS[name].config, DataSize(10_000, 10_000, clicks, 7)
    assert config().sized_for(size).batch_events == on_cpu
    assert config().sized_for(size._replace(on_gpu=True)).batch_events == on_gpu
    assert config(batch_events=64).sized_for(size._replace(on_gpu=True)).batch_events == 64
