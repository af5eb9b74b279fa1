from datetime import UTC, datetime

import numpy as np
import pytest

from pipeline.config.schema import Promotion
from pipeline.releases.comparison import Comparison, judge_challenger


@pytest.mark.parametrize(
    ("users", "gap", "items", "wins", "reason"),
    [
        (500, 0.05, 100, True, "Significantly better"),
        (500, -0.002, 100, True, "Fresher"),
        (500, -0.02, 100, False, "Significantly worse"),  # only pairing can tell so small a gap
        (500, 0, 10, False, "Collapsed onto 10 items"),
        (500, 0.05, 10, False, "Collapsed onto 10 items"),
        (5, -0.5, 100, True, "Too few users to tell"),
        (5, 0, 10, False, "Collapsed onto 10 items"),
    ],
)
def test_the_fresher_release_wins_unless_it_is_worse_or_has_collapsed(
    users, gap, items, wins, reason
):
    rng = np.random.default_rng(0)
    champion, noise = rng.random(users), rng.normal(0, 0.1, users)
    per_user = {
        "champion": {"ndcg": champion},
        "challenger": {"ndcg": champion + noise - noise.mean() + gap},
    }
    listed = {"champion": 100, "challenger": items}
    comparison = Comparison(datetime(2024, 1, 1, tzinfo=UTC), 10, users, per_user, listed)
    verdict = judge_challenger(comparison, Promotion())
    assert (verdict[0], verdict[1][: len(reason)]) == (wins, reason)
