import numpy as np
import pytest
import pytrec_eval
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score, roc_auc_score

from models.evaluation import metrics
from models.evaluation.unexpectedness import UnexpectednessSpace
from tests.models.examples import (
    dataset,
)


def hits_at(length, *rows):
    return np.array([np.isin(np.arange(1, length + 1), ranks) for ranks in rows])


def test_worked_examples():
    def found(name, length, *rows):
        per_user = metrics.list_metrics(hits_at(length, *rows), np.full(len(rows), 100))
        return per_user[f"{name}_at_{length}"].mean()

    assert found("recall", 10, range(11)) == pytest.approx(0.1)
    assert found("precision", 100, [1, 50, 99]) == pytest.approx(0.03)
    assert found("mrr", 5, [2, 4], [1], [3]) == pytest.approx(11 / 18)
    expected = (0 + 1 / 2 + 1 / 3 + 2 / 4 + 2 / 5 + 3 / 6) / 6
    assert found("mean_precision", 6, [2, 4, 6]) == pytest.approx(expected)
    graded = metrics.graded_ndcg(np.array([[7, 5, 9, 3, 1]]), np.array([[9, 7, 5, 3, 1]]))
    assert graded == pytest.approx([0.6647], abs=5e-5)
    assert metrics.coverage(np.array([[0, 1], [1, -1]]), 8) == 0.25


@given(st.lists(st.booleans(), min_size=10, max_size=10), st.integers(0, 20))
def test_list_metrics_agree_with_trec_eval(hits, missed):
    assume(any(hits) or missed)
    truth = {f"d{n}": 1 for n, hit in enumerate(hits + [True] * missed) if hit}
    names = {
        "ndcg": "ndcg_cut_10",
        "recall": "recall_10",
        "precision": "P_10",
        "hr": "success_10",
        "mrr": "recip_rank",
        "map": "map_cut_10",
    }
    evaluator = pytrec_eval.RelevanceEvaluator({"q": truth}, set(names.values()))
    theirs = evaluator.evaluate({"q": {f"d{n}": 10.0 - n for n in range(10)}})["q"]
    ours = metrics.list_metrics(np.array([hits]), np.array([len(truth)]))
    assert [ours[f"{name}_at_10"][0] for name in names] == pytest.approx(
        [theirs[n] for n in names.values()]
    )


@given(st.lists(st.integers(0, 6), min_size=2, max_size=12))
def test_graded_ndcg_agrees_with_scikit_learn(gains):
    gains = np.array([gains])
    theirs = ndcg_score(2**gains - 1, [-np.arange(gains.shape[1])])
    assert metrics.graded_ndcg(gains, -np.sort(-gains)) == pytest.approx([theirs])


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(0, 3)), min_size=1))
def test_auc_agrees_with_scikit_learn(rows):
    scores, labels, users = map(np.array, zip(*rows, strict=True))
    ours = metrics.label_metrics(scores, labels, users)
    mixed = [users == user for user in set(users) if len(set(labels[users == user])) == 2]
    overall = roc_auc_score(labels, scores) if len(set(labels)) == 2 else None
    per_user = np.mean([roc_auc_score(labels[m], scores[m]) for m in mixed]) if mixed else None
    assert (ours.get("auc"), ours.get("user_auc")) == pytest.approx((overall, per_user))


def test_click_share_takes_each_users_best_scored_ratings_and_no_tie_helps():
    scores, labels = np.array([3, 2, 2, 1, 9]), np.array([1, 1, 0, 1, 1], bool)
    assert metrics.click_shares(2, scores, labels, np.array([0, 0, 0, 0, 1])).tolist() == [0.5, 1]


def test_an_item_from_another_taste_is_more_unexpected():
    data = dataset({"ann": "a b", "bob": "a b c", "cy": "x y", "di": "x y"})
    space, ann = UnexpectednessSpace(data.histories, 5), data.histories.take(np.array([0]))
    near, far, padding = space.distances(ann, np.array([[2, 3, -1]]))[0]
    assert np.isnan(padding)
    assert near == pytest.approx(np.sqrt(2 - np.sqrt(2)), abs=1e-3)
    assert far == pytest.approx(np.sqrt(2), abs=1e-3)
