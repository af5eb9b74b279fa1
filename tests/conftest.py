import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests import servers
from tests.cloud.servers import aws_variables

# Before Spark starts, as its workers inherit them. No test can then reach a real store.
for name in [each for each in os.environ if each.startswith("AWS_")]:
    del os.environ[name]
os.environ |= aws_variables(servers.free_port())

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "NIGHTREC_DATA" not in os.environ:
        pytest.skip("NIGHTREC_DATA does not name a folder of public data sets")
    return Path(os.environ["NIGHTREC_DATA"]).absolute()


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with servers.redis_server() as url:
        yield url


@pytest.fixture
def hook():
    with servers.webhook() as url_and_bodies:
        yield url_and_bodies
