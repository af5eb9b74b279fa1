"""The bucket and the locks, without a night."""

import threading
from base64 import b64decode
from datetime import date

import psycopg
import pyarrow as pa
import pytest

from pipeline.config.loading import CONTENT_VARIABLE, load_config
from pipeline.errors import InputError, NightrecError
from pipeline.night import run_dated_steps
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runtime.places import CHUNK_BYTES, copy_file, store_error
from pipeline.runtime.postgres_locks import LockError
from pipeline.scheduling.pod_spec import environment
from pipeline.sources.discovery import find_files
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


@pytest.mark.parametrize(
    ("config", "pods", "message"),
    [
        ({"home": "warehouse"}, {}, "needs a home in a bucket"),
        ({"locks": "postgresql://a:hidden@b/c"}, {}, "locks holds a secret"),
        ({"alerts": {"notify": ["tgram://hidden"]}}, {}, "alerts.notify holds a secret"),
        ({"spark": {"conf": {"spark.authenticate.secret": "hidden"}}}, {}, "authenticate.secret"),
        ({}, {"env": {"AWS_SECRET_ACCESS_KEY": "hidden"}}, "env.AWS_SECRET_ACCESS_KEY holds"),
        ({}, {"env": {"DB_PASS": "${hidden}"}}, "env.DB_PASS holds"),
    ],
)
def test_a_config_that_cannot_travel_in_a_pod_is_refused(tmp_path, config, pods, message):
    good = {"home": "s3://a", "locks": "postgresql://a:${B}@c", "alerts": {"webhook": "${A}"}}
    good["mlflow"] = {"tracking_uri": "http://127.0.0.1:1"}
    usual = {"image": "a", "secrets": {"a": ["B"]}, "image_pull_secrets": ["c"]}
    usual["env"] = {"TOKENIZERS_PARALLELISM": "0", "AWS_WEB_IDENTITY_TOKEN_FILE": "/a"}
    good["spark"] = {"conf": {"spark.kubernetes.executor.secretKeyRef.A_TOKEN": "a:b"}}
    make_project(tmp_path, **good, airflow={"kubernetes": usual})
    with pytest.raises(InputError, match=message) as refusal:
        make_project(tmp_path, **good | config, airflow={"kubernetes": usual | pods})
    assert "hidden" not in str(refusal.value)


def test_a_pod_carries_the_config_as_written_without_its_comments(tmp_path, services):
    file = make_project(tmp_path, airflow={"kubernetes": {"image": "a"}}, **services).config.file
    file.write_text(file.read_text() + "publish: {blocklist: [007, é]}  # password: hidden\n")
    carried = b64decode(environment(config := load_config(file))[CONTENT_VARIABLE])
    assert b"hidden" not in carried
    file.write_bytes(carried)
    assert load_config(file) == config


def test_a_fault_of_the_disk_is_not_blamed_on_a_store():
    assert store_error(OSError("Generic LocalFileSystem error\nNo space left on device")) is None


def test_a_broken_upload_leaves_the_old_object(tmp_path, project, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    project.storage.write("out/a", b"old")
    (tmp_path / "a").write_bytes(b"x" * (CHUNK_BYTES + 1))
    with monkeypatch.context() as patch:
        patch.setattr("shutil.copyfileobj", interrupted)
        with pytest.raises(KeyboardInterrupt):
            copy_file(tmp_path / "a", project.storage.path("out/a"))
    assert project.storage.read("out/a") == b"old"
    copy_file(tmp_path / "a", project.storage.path("out/a"))
    assert len(project.storage.read("out/a")) == CHUNK_BYTES + 1
    assert project.storage.find("out/*") == ["out/a"]


def test_a_source_beside_the_home_is_found_without_listing_it(tmp_path, bucket, services, relay):
    for key in ("orders-1.csv", "orders-2/a.csv", "other.csv", "home/orders-3.csv"):
        with (bucket / key).open("wb") as file:
            file.write(b"a")
    config = make_project(tmp_path, events={"path": f"{bucket}/orders-*"}, **services).config
    relay.requests.clear()
    found = [file.place for file in find_files(config, config.events[0], "events")]
    assert found == [bucket / "orders-1.csv", bucket / "orders-2/a.csv"]
    whole = [path for _, path in relay.requests if path.endswith(f"prefix={bucket.name}%2F")]
    assert whole
    assert all("delimiter" in path for path in whole)


def test_an_outage_still_sends_the_alert(tmp_path, services, relay, hook):
    project = make_project(tmp_path, alerts={"webhook": hook[0]}, **services)
    relay.fault = lambda method, path: "down"
    assert nightrec(project, "alert", "--step", "publish", "--date", "2024-03-09") == 0
    assert nightrec(project, "recover", "--given", "", "--status", "{}") == 1
    with pytest.raises(OSError, match="AWS Error"):
        run_dated_steps(Night(project, date(2024, 3, 9)))
    assert ["does not answer" in each["message"] for each in hook[1]] == [True] * 3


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
    assert project.tables.version(ERASED) == 1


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
