"""Running RecTools in an environment of its own, on our rows, threads and allocator settings."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from models.evaluation.splits import Window

ROOT = Path(__file__).parents[1]
ENVIRONMENT = ROOT / ".peer"
# What nightrec sets for itself through mallopt: freed tensors keep their pages.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


def _python() -> Path:
    python, uv = ENVIRONMENT / "bin/python", ROOT / ".tools/bin/uv"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, ENVIRONMENT], check=True)
    packages = ["rectools[torch]==0.19.0", f"torch=={version('torch').partition('+')[0]}"]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *packages], check=True)
    return python


def run_peer(window: Window, settings: dict[str, Any], patience: int) -> list[dict[str, float]]:
    """For each epoch: its seconds, the seconds that top-10 for all users took, and NDCG@10."""
    past = window.before.histories
    with TemporaryDirectory() as scratch:
        job, result = Path(scratch) / "job.npz", Path(scratch) / "result.json"
        np.savez(job, users=past.rows, items=past.items, targets=window.truth.items)
        script = Path(__file__).with_name("peer_rectools.py")
        options = {"settings": settings, "patience": patience, "threads": torch.get_num_threads()}
        command = [str(_python()), "-P", str(script), str(job), json.dumps(options), str(result)]
        subprocess.run(command, env=os.environ | ALLOCATOR, check=True, stdout=sys.stderr)
        return list(json.loads(result.read_text()))
