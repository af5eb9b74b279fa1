import os
from uuid import uuid4

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from pipeline.onboarding.demo import shop
from pipeline.runtime.places import Url, for_delta, upload
from tests.cloud.servers import BUCKET, Relay, minio_server
from tests.projects import LIST, ONE_NETWORK, make_project, make_shop, nightrec
from tests.servers import free_port, mlflow_server

FIRST, SECOND = "2025-03-30", "2025-03-31"


@pytest.fixture(scope="session")
def relay(tmp_path_factory):
    """The way to MinIO, at the endpoint that every process of the tests has been given."""
    endpoint = int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])
    with minio_server(tmp_path_factory.mktemp("minio")) as port, Relay(endpoint, port) as relay:
        yield relay
        relay.shutdown()


@pytest.fixture
def bucket(relay):
    """A prefix of the test's own."""
    yield Url(f"s3://{BUCKET}") / uuid4().hex
    relay.fault = lambda method, path: None


@pytest.fixture(scope="session")
def tracking_uri(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow"), port := free_port()):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def services(bucket, postgres, monkeypatch):
    """The keys of a project in the bucket. Its MLflow is not there."""
    monkeypatch.setenv("LOCKS_URL", postgres)
    nowhere = {"tracking_uri": "http://127.0.0.1:1"}
    return {
        "home": f"{bucket}/home",
        "locks": "${LOCKS_URL}",
        "mlflow": nowhere,
        "name": bucket.name,
    }


@pytest.fixture
def remote_shop(tmp_path, bucket, services, tracking_uri):
    """Makes the generated shop, with its source and its home in the bucket."""
    shop.generate_shop(tmp_path / "generated", users=120, days=30)
    upload(tmp_path / "generated/data", bucket / "data")
    sources = {
        name: shop.CONFIG[name] | {"path": str(bucket / shop.CONFIG[name]["path"])}
        for name in ("events", "items", "users")
        if name in shop.CONFIG
    }
    base = shop.CONFIG | sources | services | {"mlflow": {"tracking_uri": tracking_uri}}
    (tmp_path / "shop").mkdir()
    return lambda **config: make_project(
        tmp_path / "shop", **base | {"models": ONE_NETWORK} | config
    )


def stored(project, name, *columns):
    """As a user would read it: with plain deltalake."""
    found = DeltaTable(**for_delta(project.storage.path(f"tables/{name}"))).scan(list(columns))
    return sorted(tuple(row.values()) for row in pa.table(found).to_pylist())


def live(project):
    return stored(project, "live", "date", *LIST)


@pytest.fixture(scope="session")
def on_disk(tmp_path_factory):
    """The live rows after each of two nights of the same shop on a disk."""
    project, found = make_shop(tmp_path_factory.mktemp("disk"), models=ONE_NETWORK), {}
    for day in (FIRST, SECOND):
        assert nightrec(project, "run", "--date", day) == 0
        found[day] = live(project)
    return found
