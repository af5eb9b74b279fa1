"""The bucket and the locks, without a night."""

import threading

import psycopg
import pyarrow as pa
import pytest

from pipeline.errors import InputError, NightrecError
from pipeline.project import Project
from pipeline.runtime.places import store_error
from pipeline.runtime.postgres_locks import LockError
from pipeline.tables.declarations import ERASED
from tests.cloud.conftest import stored
from tests.cloud.servers import KEY_ID, SECRET
from tests.projects import make_project, nightrec


@pytest.fixture
def project(tmp_path, services):
    return make_project(tmp_path, **services)


def append(project, name):
    project.tables.append(ERASED, pa.table({"user_hash": [name], "erased_on": [project.today()]}))


def names(project):
    return "".join(name for (name,) in stored(project, "erased", "user_hash"))


def elsewhere(work):
    """In another thread, which has a connection of its own."""
    found = []
    thread = threading.Thread(target=lambda: found.append(work()))
    thread.start()
    thread.join()
    return found[0]


def cut_locks(postgres):
    with psycopg.connect(postgres) as database:
        query = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        query += "WHERE application_name = %s"
        assert database.execute(query, ["nightrec locks"]).fetchall()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"home": "s3://a/b"}, "also set locks: postgresql://... and mlflow.tracking_uri"),
        ({"home": "gs://a", "locks": "${A}", "mlflow": {"tracking_uri": "sqlite:///a"}}, "mlflow"),
        ({"home": "hdfs://a/b"}, "starts with s3://"),
        ({"home": "s3://key:hidden@a/b"}, "holds no credentials"),
        ({"locks": "redis://:hidden@a"}, "starts with postgresql://"),
    ],
)
def test_a_remote_home_names_what_it_lacks(tmp_path, config, message):
    with pytest.raises(InputError, match=message) as refusal:
        make_project(tmp_path, **config)
    assert "hidden" not in str(refusal.value)


def test_a_bucket_finds_what_a_disk_finds(tmp_path, project):
    patterns = "nights/????-??-??", "nights/*/*/**/*.bin", "nights/2024-03-09/a b%.json", "none/*"
    found = []
    for storage in (project.storage, make_project(tmp_path).storage):
        for key in ("2024-03-09/a b%.json", "2024-03-09/m/x/y/w.bin", "2024-03-10/m/w.bin", "x"):
            storage.write(f"nights/{key}", key.encode())
        found.append([storage.find(each) for each in patterns])
        storage.delete("nights/2024-03-09")
        storage.delete("nights/gone")
        assert (storage.read("nights/x"), storage.read("nights/2024-03-09/a b%.json")) == (
            b"x",
            None,
        )
    assert found[0] == found[1]
    assert list(map(len, found[0])) == [2, 2, 1, 0]


@pytest.mark.slow
def test_a_listing_goes_past_its_first_page(project):
    for number in range(1010):
        project.storage.write(f"many/{number}", b"")
    assert len(project.storage.find("many/*")) == 1010


def test_locks_are_shared_or_exclusive_and_of_one_home(tmp_path, project, services):
    def is_free(locks, **how):
        try:
            with locks.hold("a", wait=False, **how):
                return True
        except BlockingIOError:
            return False

    other = make_project(tmp_path, **services | {"home": "s3://shop/other"}).locks
    with project.locks.hold("a", shared=True), Project(project.config).locks.hold("a"):
        assert elsewhere(lambda: is_free(project.locks, shared=True))
        assert not elsewhere(lambda: is_free(project.locks))
        assert elsewhere(lambda: is_free(other))
    assert elsewhere(lambda: is_free(project.locks))


def test_a_holder_that_has_lost_its_lock_cannot_commit(project, postgres, monkeypatch):
    append(project, "a")
    check = project.locks.require_held

    def overtaken():
        """The worst moment: the lock goes just after it was checked, and another run commits."""
        monkeypatch.setattr(project.locks, "require_held", check)
        cut_locks(postgres)
        elsewhere(lambda: append(Project(project.config), "b"))

    monkeypatch.setattr(project.locks, "require_held", overtaken)
    with pytest.raises(LockError, match="lost its locks"):
        append(project, "c")
    assert names(project) == "ab"


def test_a_decision_on_a_table_that_has_changed_is_not_committed(project):
    with project.tables.unchanged(ERASED):
        append(project, "a")
        append(project, "b")
        append(Project(project.config), "c")
        with pytest.raises(NightrecError, match="Another run has changed erased"):
            append(project, "d")
    assert names(project) == "abc"


def test_throttling_and_a_lost_answer_are_tried_again(project, relay):
    seen = set()

    def once(method, path):
        is_first = (method, path) not in seen
        seen.add((method, path))
        is_commit = method == "PUT" and path.endswith("1.json")
        return is_first and ("lost" if is_commit else "slow down" * (method == "PUT"))

    relay.fault = once
    append(project, "a")
    assert names(project) == "a"
    assert any(path.endswith("1.json") for _, path in seen)


def test_an_outage_is_named_and_is_never_taken_for_damage(project, relay, capsys):
    append(project, "a")
    relay.fault = lambda method, path: "down" * (path.endswith(".json") and method == "GET")
    with pytest.raises(Exception) as error:  # noqa: PT011
        Project(project.config).tables.drop_if_unreadable(ERASED)
    assert "does not answer" in str(store_error(error.value))
    relay.fault = lambda method, path: "down"
    assert nightrec(project, "status") == 1
    said = capsys.readouterr().err
    assert said.startswith("The object store does not answer")
    assert not any(secret in said for secret in (KEY_ID, SECRET))
    relay.fault = lambda method, path: None
    assert names(project) == "a"


def test_a_bucket_that_is_not_there_is_refused(tmp_path, services, capsys):
    assert nightrec(make_project(tmp_path, **services | {"home": "s3://none/a"}), "ingest") == 2
    assert "Check the bucket's name" in capsys.readouterr().err
