"""Ranking metrics, one value a user, from `hits` [users, K] and counts of relevant items."""

import numpy as np


def _ranks(hits: np.ndarray) -> np.ndarray:
    return np.arange(1, hits.shape[1] + 1)


def hit_rate(hits: np.ndarray) -> np.ndarray:
    return hits.any(axis=1).astype(float)


def graded_ndcg(gains: np.ndarray, ideal_gains: np.ndarray) -> np.ndarray:
    """`ideal_gains` [users, K] holds each user's K highest gains in falling order."""
    discounts = 1 / np.log2(_ranks(gains) + 1)
    found, ideal = ((2.0**each - 1) @ discounts for each in (gains, ideal_gains))
    return np.divide(found, ideal, out=np.zeros_like(found), where=ideal > 0)


def ndcg(hits: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    return graded_ndcg(hits, _ranks(hits) <= relevant[:, None])


def list_metrics(hits: np.ndarray, relevant: np.ndarray) -> dict[str, np.ndarray]:
    """As trec_eval defines them; `mean_precision` is the mean of Precision@1 to Precision@K."""
    precisions = hits.cumsum(axis=1) / _ranks(hits)
    per_user = {
        "ndcg": ndcg(hits, relevant),
        "recall": hits.sum(axis=1) / relevant,
        "precision": hits.mean(axis=1),
        "hr": hit_rate(hits),
        "mrr": (hits / _ranks(hits)).max(axis=1),
        "map": (precisions * hits).sum(axis=1) / relevant,
        "mean_precision": precisions.mean(axis=1),
    }
    return {f"{name}_at_{hits.shape[1]}": each for name, each in per_user.items()}


def means(per_user: dict[str, np.ndarray]) -> dict[str, float]:
    """Over the users for whom each metric is defined."""
    return {name: float(np.nanmean(v)) for name, v in per_user.items() if not np.isnan(v).all()}


def objective(metrics: dict[str, float]) -> float:
    """The figure that early stopping and tuning maximise. Only a click estimate has an AUC."""
    return metrics.get("ndcg_at_10", 0) + metrics.get("auc", 0)


def coverage(recommended: np.ndarray, catalogue_size: int) -> float:
    return len(np.unique(recommended[recommended >= 0])) / catalogue_size


def group_aucs(scores: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The AUC of each group that has both labels. A tie counts half."""
    order = np.lexsort((scores, groups))
    scores, labels, groups = scores[order], labels[order], groups[order]
    starts_tie = np.ones(len(order), bool)
    starts_tie[1:] = (scores[1:] != scores[:-1]) | (groups[1:] != groups[:-1])
    firsts = np.flatnonzero(starts_tie)
    sizes = np.diff(firsts, append=len(order))
    ranks = np.repeat(firsts + (sizes + 1) / 2, sizes) - np.searchsorted(groups, groups)
    positives, negatives = np.bincount(groups, labels), np.bincount(groups, ~labels)
    wins = np.bincount(groups, ranks * labels) - positives * (positives + 1) / 2
    pairs = positives * negatives
    return wins[pairs > 0] / pairs[pairs > 0]


def click_shares(k: int, scores: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The PURS paper's HR@K: the share of clicks among each user's K best-scored ratings."""
    order = np.lexsort((labels, -scores, groups))  # of equal scores the non-click goes first
    labels, groups = labels[order], groups[order]
    best = np.arange(len(order)) - np.searchsorted(groups, groups) < k
    counts, clicks = np.bincount(groups[best]), np.bincount(groups[best], labels[best])
    return clicks[counts > 0] / counts[counts > 0]


def label_metrics(scores: np.ndarray, labels: np.ndarray, users: np.ndarray) -> dict[str, float]:
    """Those metrics of click against non-click that the labels allow."""
    overall = group_aucs(scores, labels, np.zeros_like(users))
    if not len(overall):
        return {}
    metrics = {"auc": float(overall[0])}
    metrics["click_share_at_10"] = float(click_shares(10, scores, labels, users).mean())
    if len(per_user := group_aucs(scores, labels, users)):
        metrics["user_auc"] = float(per_user.mean())
    return metrics
