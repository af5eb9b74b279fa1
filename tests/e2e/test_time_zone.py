"""A night in Los Angeles, in the week after its clocks went forward on 10 March 2024."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.projects import HEADER, NO_NETWORK, client, make_project, nightrec, record, rows, table

pytestmark = pytest.mark.long
NIGHT = "2024-03-14"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A UTC day ends at 16:00 here, or at 17:00 in summer."""
    rng, lines = np.random.default_rng(0), []
    for user in range(60):
        for day in pd.date_range("2024-02-10", NIGHT)[user % 3 :: 3]:
            for hour in (12, 19):
                lines.append(f"u{user},i{rng.integers(90)},{day:%F} {hour}:{user:02},5")
    for user in range(8):
        lines += [f"t{user},tea,2024-03-01 15:50,5", f"t{user},pot,2024-03-01 16:10,5"]
        lines += [f"j{user},jam,2024-03-01 20:00,5", f"j{user},saw,2024-03-02 09:00,5"]
    project = make_project(
        tmp_path_factory.mktemp("shop"),
        {"events/log.csv": HEADER + "\n".join(lines)},
        name="shop",
        timezone="America/Los_Angeles",
        models=NO_NETWORK,
    )
    assert nightrec(project, "run", "--date", NIGHT) == 0
    return project


def test_a_basket_is_a_local_day(shop):
    pairs = rows(shop, "bought_together", "item_id", "related_id")
    assert [pair for pair in pairs if pair[0].isalpha()] == [("pot", "tea"), ("tea", "pot")]


def test_windows_start_at_local_midnight_on_both_sides_of_a_clock_change(shop):
    stages = record(shop, NIGHT, "train-blend")["stages"]
    assert [stages[name]["cutoff"] for name in ("fit", "holdout", "served")] == [
        "2024-03-01T08:00:00+00:00",
        "2024-03-08T08:00:00+00:00",
        "2024-03-15T07:00:00+00:00",
    ]


def test_a_loaded_version_knows_the_zone(shop):
    mlflow.set_tracking_uri(client(shop).tracking_uri)
    mlflow.set_registry_uri(client(shop).tracking_uri)
    predicted = mlflow.pyfunc.load_model("models:/shop-blend/1").predict(table(shop, "sequences"))
    one, other = (
        frame[predicted.columns].sort_values(["user_id", "rank"], ignore_index=True)
        for frame in (predicted, table(shop, "live"))
    )
    pd.testing.assert_frame_equal(one, other, atol=1e-6)
