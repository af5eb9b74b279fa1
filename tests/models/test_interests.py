import numpy as np
import pytest
import torch

from models.interests import SHARPNESS, modes, unexpectedness


def test_mean_shift_finds_blobs_and_ignores_padding():
    torch.manual_seed(0)
    centres = torch.tensor([[0.0, 0], [10, 0], [0, 10]]).repeat_interleave(
        torch.tensor([6, 3, 3]), 0
    )
    points = torch.cat([centres + torch.randn(12, 2) * 0.1, torch.full((4, 2), 5.0)])[None]
    mask = (torch.arange(16) < 12)[None]
    found = modes(points, mask)
    assert len(found[0, :12].unique(dim=0)) == 3
    torch.testing.assert_close(found[0, :12], centres, atol=0.8, rtol=0)


def test_mean_shift_agrees_with_a_plain_loop():
    points = np.random.default_rng(0).normal(size=(11, 3)) + np.arange(11)[:, None] % 2 * 6
    squared = [((a - b) ** 2).sum() for n, a in enumerate(points) for b in points[:n]]
    expected = []
    for x in points:
        for _ in range(200):
            weights = np.exp(-SHARPNESS / np.median(squared) * ((points - x) ** 2).sum(axis=1))
            x = weights @ points / weights.sum()
        expected.append(x)
    found = modes(torch.tensor(points)[None], torch.ones(1, 11, dtype=torch.bool))
    np.testing.assert_allclose(found[0], expected, atol=0.03)


def test_unexpectedness_is_a_weighted_mean_of_distances_not_a_distance_to_the_mean():
    point_modes = torch.tensor([[[-1.0], [-1], [-1], [3], [99]]])
    mask = torch.tensor([[True, True, True, True, False]])
    assert unexpectedness(torch.zeros(1, 1, 1), point_modes, mask).item() == pytest.approx(1.5)
