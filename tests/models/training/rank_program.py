"""What the ranks of `test_distributed.py` run."""

import json
import sys
import time
from pathlib import Path

import psutil
import torch

from models.artifacts import save_model
from models.evaluation.splits import leave_one_out
from models.registry import MODELS
from models.training.distributed import process_group, rank, torchrun
from models.training.stages import fit
from models.training.trainer import TrainingOptions
from tests.models.examples import SMALL_SSEPT, rings

SETTINGS = {
    "ssept": SMALL_SSEPT,
    "purs": {"epochs": 10, "patience": 10, "batch_events": 128, "learning_rate": 0.01},
}


def listening_addresses():
    agent = psutil.Process().parent()
    sockets = (each for p in [agent, *agent.children()] for each in p.net_connections())
    return sorted({each.laddr.ip for each in sockets if each.status == "LISTEN"})


def train(name, folder, **changes):
    window = leave_one_out(rings(), exclude_seen=True).validation
    options = TrainingOptions(checkpoints=folder / name)
    stage = fit(name, MODELS[name].config(**SETTINGS[name] | changes), window, options)
    save_model(name, stage.model, folder / f"{name}-{rank()}")
    if not rank():
        seen = {"loss": stage.curve[0]["loss"], "addresses": listening_addresses()}
        (folder / f"{name}-0" / "seen.json").write_text(json.dumps(seen))


def main(task, folder):
    if task == "launch":
        torchrun(2, torch.device("cpu"), [__spec__.name, "wait", str(folder)])
        return
    with process_group(torch.device("cpu")):
        if task == "wait":
            (folder / "joined").touch()
            time.sleep(120)
        elif task == "diverge":
            train("ssept", folder, learning_rate=1e30)
        else:
            for name in SETTINGS:
                train(name, folder)
        torch.distributed.barrier()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
