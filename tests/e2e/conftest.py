import shutil

import pytest

from pipeline.onboarding.demo import shop
from pipeline.runtime.locks import FileLocks
from tests.projects import NEXT_NIGHT, NIGHTS, ONE_NETWORK, make_shop, nightrec

# With so few users, chance would now and then refuse a night.
SETTINGS = {"models": ONE_NETWORK, "promotion": {"min_users": 10**6}}


@pytest.fixture(scope="session")
def three_nights(tmp_path_factory, worker_id):
    """A shop's folder after three live nights, made once for all workers and then moved.

    The next night's events are in the source, and have not been ingested.
    """
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent
    with FileLocks(root).hold("three-nights"):
        if not (root / "three-nights").exists():
            folder = tmp_path_factory.mktemp("first place")
            shop.generate_shop(folder, users=80, days=30)
            last = (folder / f"data/events/{NEXT_NIGHT}.csv").rename(folder / "last.csv")
            project = make_shop(folder, **SETTINGS)
            for day in NIGHTS:
                assert nightrec(project, "run", "--date", day) == 0
            last.rename(folder / f"data/events/{NEXT_NIGHT}.csv")
            folder.rename(root / "three-nights")
    return root / "three-nights"


@pytest.fixture
def shop_with(three_nights, tmp_path):
    """Gives a copy of that shop the settings that a test names, and returns its project."""
    folder = shutil.copytree(three_nights, tmp_path / "shop")
    return lambda **config: make_shop(folder, **SETTINGS | config)
