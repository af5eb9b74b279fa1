"""A ranker that had all the users that it takes is kept on warm nights."""

import pytest

from tests.projects import NIGHTS, ONE_NETWORK, make_shop, nightrec, record, rows

pytestmark = pytest.mark.slow

FULL = ONE_NETWORK | {"blend": {"training_users": 20}}
UNCOMPARED = {"min_users": 10**6}


def blend_of(folder, night, models):
    project = make_shop(folder, models=models, promotion=UNCOMPARED)
    assert nightrec(project, "run", "--date", night) == 0
    assert {str(day) for day, *_ in rows(project, "live", "date", "rank")} == {night}
    trained = record(project, night, "train-blend")
    return trained["lineage"]["start"], trained["settings"]


def test_it_is_kept_until_a_model_that_it_weighs_is_new(tmp_path):
    first, second = (blend_of(tmp_path, night, FULL) for night in NIGHTS[:2])
    assert (first[0], second) == ("cold", (f"warm, with the ranker of {NIGHTS[0]}", first[1]))
    wider = FULL | {"ssept": FULL["ssept"] | {"item_width": 24}}
    start, settings = blend_of(tmp_path, NIGHTS[2], wider)
    assert start == "cold"
    assert settings != first[1]
