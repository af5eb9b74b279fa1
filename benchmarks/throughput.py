"""An ML-1M epoch, and top-10 for all its users, beside RecTools at one size and loss."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks.datasets import load
from benchmarks.peer import run_peer
from benchmarks.single_model import top_10
from models.evaluation.splits import leave_one_out
from models.ssept.config import SSEPTConfig
from models.training.stages import fit
from models.training.trainer import TrainingOptions

WIDTH, BLOCKS, LENGTH, EPOCHS = 64, 2, 200, 2
THEIRS = {"n_factors": WIDTH, "n_blocks": BLOCKS, "n_heads": 1, "session_max_len": LENGTH}
OURS: dict[str, Any] = {"item_width": WIDTH, "blocks": BLOCKS, "heads": 1, "max_length": LENGTH}


def table(rows: list[str]) -> Iterator[list[object]]:
    """Each figure is the faster of two."""
    window = leave_one_out(load("ml-1m"), exclude_seen=True).test
    peer = run_peer(window, THEIRS | {"loss": "softmax", "epochs": EPOCHS}, patience=EPOCHS)
    their_epoch, their_lists = (min(each[key] for each in peer) for key in ("seconds", "top_10"))
    yield ["", "seconds an epoch", "seconds for top-10"]
    yield ["RecTools", f"{their_epoch:.1f}", f"{their_lists:.2f}"]
    for precision in rows or ("auto", "float32"):
        settings: dict[str, Any] = OURS | {
            "loss": "softmax",
            "epochs": EPOCHS,
            "precision": precision,
        }
        stage = fit("ssept", SSEPTConfig(preset="sasrec", **settings), window, TrainingOptions())
        epoch, lists = min(each["seconds"] for each in stage.curve), float("inf")
        for _ in range(EPOCHS):
            started = time.perf_counter()
            ranked = top_10(stage.model, window.before)
            ranked.vocabulary.lookup(ranked.items.ravel())  # the peer returns external ids too
            lists = min(lists, time.perf_counter() - started)
        yield [
            f"nightrec, {precision}",
            f"{epoch:.1f}, {their_epoch / epoch:.1f} times faster",
            f"{lists:.2f}, {their_lists / lists:.1f} times faster",
        ]
