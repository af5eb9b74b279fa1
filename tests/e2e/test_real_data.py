"""Quality on MovieLens 100K, through the whole pipeline with default settings."""

from datetime import date

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.night import run_night
from pipeline.onboarding.demo.movielens import MOVIELENS
from pipeline.runs.results import EvaluateResult
from pipeline.scoring.training_data import load_split
from tests.projects import make_project, table

pytestmark = pytest.mark.long


def run_ml_100k(folder, real_data, model, split, rated):
    config = MOVIELENS["ml-100k"].config(real_data / "ml-100k")
    if not rated:
        del config["events"]["columns"]["rating"]
    project = make_project(folder, **config, models={model: {}}, evaluation={"split": split})
    night = run_night(project)
    return night, night.result(EvaluateResult).models[model].metrics


def bias_model_auc(window):
    """The best of several shrinkages, chosen on the test rows, which only helps the rival."""
    past, rows = window.before.histories, window.data.histories.between(window.first, window.stop)
    residuals, size, aucs = past.clicked - past.clicked.mean(), len(window.data.items), []
    for shrinkage in (1, 3, 10, 25):
        user = np.zeros(len(past))
        for _ in range(10):
            item = np.bincount(past.items, residuals - user[past.rows], size)
            item /= np.bincount(past.items, minlength=size) + shrinkage
            user = np.bincount(past.rows, residuals - item[past.items]) / (past.lengths + shrinkage)
        aucs.append(roc_auc_score(rows.clicked, user[rows.rows] + item[rows.items]))
    return max(aucs)


def test_ssept_on_leave_one_out(tmp_path, real_data):
    night, metrics = run_ml_100k(tmp_path, real_data, "ssept", "leave_one_out", rated=False)
    print(metrics)
    assert metrics["test_users"] == 943
    assert metrics["ndcg_at_10"] >= 0.105
    assert night.date == date(1998, 4, 22)
    sizes = [len(table(night.project, name)) for name in ("events", "items", "users", "live")]
    assert sizes == [100_000, 1682, 943, 9430]


def test_purs_beats_user_and_item_biases_on_the_same_rows(tmp_path, real_data):
    night, metrics = run_ml_100k(tmp_path, real_data, "purs", "user_fraction", rated=True)
    rival = bias_model_auc(load_split(night).test)
    print(metrics, rival)
    assert metrics["auc"] > rival > 0.7
