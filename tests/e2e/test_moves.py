"""A home that is moved, copied or renamed works, and keeps to itself."""

import re
import shutil

import pytest

from pipeline.releases.registry import Registry
from tests.projects import (
    NEXT_NIGHT,
    NIGHTS,
    ONE_NETWORK,
    client,
    contents,
    make_shop,
    nightrec,
    record,
    status,
)

pytestmark = pytest.mark.slow


SHORT = {"versions_days": 1, "lists_days": 1, "rollbacks": 1}


@pytest.mark.long
def test_a_copy_runs_and_prunes_without_touching_the_original(shop_with, tmp_path):
    original = shop_with(retention=SHORT)
    assert nightrec(original, "doctor", "--deep") == 0
    before = contents(original.config.home_path)

    folder = shutil.copytree(original.config.file.parent, tmp_path / "copy")
    copy = make_shop(folder, models=ONE_NETWORK, retention=SHORT)
    assert (nightrec(copy, "run"), nightrec(copy, "prune")) == (0, 0)
    assert record(copy, NEXT_NIGHT, "train-ssept")["lineage"]["start"].startswith("warm")
    assert {int(each.version) for each in client(copy).search_model_versions()} == {3, 4}
    assert nightrec(copy, "doctor", "--deep") == 0
    assert contents(original.config.home_path) == before


def test_a_copy_that_shares_the_originals_mlflow_is_refused(shop_with, tmp_path, capsys):
    home = shop_with().config.home_path
    Registry(shop_with())
    shared = {"tracking_uri": f"sqlite:///{home}/mlflow/mlflow.db"}
    folder = shutil.copytree(home.parent, tmp_path / "copy")
    copy = make_shop(folder, models=ONE_NETWORK, mlflow=shared, retention=SHORT)
    assert nightrec(copy, "prune") == 2
    assert f"belongs to the home at {home}" in capsys.readouterr().err
    assert len(client(copy).search_model_versions()) == 9


def test_under_a_new_name_rollback_finds_the_versions_and_erase_the_reports(shop_with, capsys):
    project = shop_with(name="outlet")
    assert nightrec(project, "rollback") == 0
    assert status(project, capsys)["live_date"] == NIGHTS[1]
    assert (
        str(client(project).get_model_version_by_alias("outlet-ssept", "champion").version) == "2"
    )

    attached = next(project.config.home_path.glob(f"mlflow/**/report/{NIGHTS[0]}.html"))
    user = re.search(r"<h3>User (u\d+)", attached.read_text())[1]
    assert nightrec(project, "erase", user) == 0
    assert user not in attached.read_text()
