import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.ranking.top_k import top_k


@given(st.integers(1, 3000), st.integers(1, 12), st.integers(1, 2000), st.integers(0, 99))
def test_top_k_is_a_stable_sort(width, k, levels, seed):
    scores = torch.from_numpy(np.random.default_rng(seed).integers(-levels, levels, (3, width)) / 7)
    scores = scores.float().masked_fill(scores == 1, -torch.inf)
    assert top_k(scores, k).equal(scores.sort(dim=1, descending=True, stable=True).indices[:, :k])
