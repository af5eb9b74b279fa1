import numpy as np
import pytest

from models.ranking.neighbours import nearest


def test_neighbours_exactly_and_through_faiss_with_an_honest_recall():
    rng = np.random.default_rng(0)
    vectors = (
        rng.normal(size=(40, 16))[rng.integers(0, 40, 3000)] + rng.normal(0, 0.9, (3000, 16))
    ).astype("f4")
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    truth = np.argsort(-units @ units.T, axis=1)[:, 1:6]
    assert (nearest(vectors, 5).indexes == truth).mean() > 0.999
    found = nearest(vectors, 5, exact_up_to=100)
    recall = (found.indexes[:, :, None] == truth[:, None]).any(axis=2).mean()
    assert 0.93 < recall < 1
    assert found.recall == pytest.approx(recall, abs=0.02)
