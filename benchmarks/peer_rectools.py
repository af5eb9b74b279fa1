"""Runs inside the peer's environment, which has no nightrec: JOB.npz OPTIONS RESULT.json."""

import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

job, options = np.load(sys.argv[1]), json.loads(sys.argv[2])
users, targets = job["users"], job["targets"]
order = pd.to_datetime(np.arange(len(users)), unit="s")
dataset = Dataset.construct(
    pd.DataFrame({"user_id": users, "item_id": job["items"], "weight": 1.0, "datetime": order})
)
curve: list[dict[str, float]] = []


class Measure(Callback):  # type: ignore[misc]
    """The clock stops while the lists are judged."""

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        trained = time.perf_counter()
        model.is_fitted = True
        lists = model.recommend(np.unique(users), dataset, k=10, filter_viewed=True)
        ranked = time.perf_counter()
        module.train()
        ranks = lists["rank"][lists["item_id"] == targets[lists["user_id"]]]
        ndcg = float((1 / np.log2(ranks + 1)).sum() / len(targets))
        curve.append(
            {"seconds": trained - self.started, "top_10": ranked - trained, "ndcg_at_10": ndcg}
        )
        print("peer", len(curve), curve[-1], flush=True)
        best = int(np.argmax([epoch["ndcg_at_10"] for epoch in curve])) + 1
        trainer.should_stop = len(curve) - best >= options["patience"]


def make_trainer() -> Any:
    return Trainer(
        max_epochs=options["settings"]["epochs"],
        accelerator="cpu",
        callbacks=[Measure()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


warnings.simplefilter("ignore")
torch.set_num_threads(options["threads"])
seed_everything(0)
model = SASRecModel(get_trainer_func=make_trainer, **options["settings"])
model.fit(dataset)
Path(sys.argv[3]).write_text(json.dumps(curve))
