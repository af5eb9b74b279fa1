"""Training time to reach the best NDCG@10 of RecTools' SASRec on ML-100K."""

from collections.abc import Iterator
from typing import Any

from benchmarks.datasets import load
from benchmarks.peer import run_peer
from models.evaluation.splits import leave_one_out
from models.ssept.config import SSEPTConfig
from models.training.stages import fit
from models.training.trainer import TrainingOptions

OUR_SIZE = {"n_factors": 64, "n_heads": 1, "session_max_len": 200}
PEERS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "small-batch": {"batch_size": 16},
    "high-rate": {"batch_size": 16, "lr": 0.003},
    "narrow": {"batch_size": 16, "lr": 0.003} | OUR_SIZE,
}
PEER_PATIENCE, PEER_EPOCHS = 10, 300


def _time_to(curve: list[dict[str, float]], goal: float) -> float:
    seconds = 0.0
    for epoch in curve:
        seconds += epoch["seconds"]
        if epoch["ndcg_at_10"] >= goal:
            return seconds
    return float("inf")


def table(rows: list[str]) -> Iterator[list[object]]:
    # Both sides train on all but each user's last event, and are measured on it after every epoch.
    window = leave_one_out(load("ml-100k"), exclude_seen=True).test
    ours = {
        precision: fit(
            "ssept", SSEPTConfig(preset="quick", precision=precision), window, TrainingOptions()
        ).curve
        for precision in ("auto", "float32")
    }
    yield ["peer", "best NDCG@10", "epoch", "peer's seconds", *(f"ours, {name}" for name in ours)]
    for name in rows or PEERS:
        curve = run_peer(window, PEERS[name] | {"epochs": PEER_EPOCHS}, PEER_PATIENCE)
        figures = [epoch["ndcg_at_10"] for epoch in curve]
        best, theirs = max(figures), _time_to(curve, max(figures))
        times = (_time_to(each, best) for each in ours.values())
        cells = (f"{seconds:.1f} s, {theirs / seconds:.1f} times less" for seconds in times)
        yield [
            name,
            f"{best:.4f}",
            f"{figures.index(best) + 1} of {len(curve)}",
            f"{theirs:.0f}",
            *cells,
        ]
