"""Whatever happens to a night, `live` is whole, and a rerun gives what a clean run gives.

`make test-faults` runs these.
"""

import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.projects import (
    LIST,
    client,
    command_line,
    lists_of,
    make_shop,
    nightrec,
    rows,
    status,
)
from tests.servers import free_port, mlflow_server, running, wait_until

pytestmark = pytest.mark.faults

FIRST, SECOND = "2025-03-30", "2025-03-31"
# A warm night's epochs are few, and these must last long enough to be killed in.
MODELS = {"ssept": {"epochs": 4, "continue_share": 1, "batch_events": 128, "item_width": 16}}
# Two moments that a random kill seldom meets: words in the log, and then a file under `home`.
UNDER_WAY = {
    "train-ssept": (f"{SECOND} train", f"nights/{SECOND}/checkpoints/**/holdout.safetensors"),
    "publish": (f"{SECOND} publish", f"tables/recommendations/date={SECOND}/*/*.parquet"),
}


def live(project):
    return rows(project, "live", "date", *LIST)


def after_one_night(folder, **config):
    project, last = make_shop(folder, models=MODELS, **config), folder / f"data/events/{SECOND}.csv"
    text = last.read_text()
    last.unlink()
    assert nightrec(project, "run") == 0
    last.write_text(text)
    return project


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    project = after_one_night(tmp_path_factory.mktemp("clean"))
    old = live(project)
    assert nightrec(project, "run") == 0
    return old, live(project), lists_of(project)


@contextmanager
def ending_like(clean, project):
    """Reads `live` throughout the block, and through the rerun after it."""
    old, new, lists = clean
    seen, done = [], threading.Event()

    def read():
        while not done.wait(0.25):
            try:
                seen.append(live(project) in (old, new))
            except Exception as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield
        assert nightrec(project, "run") == 0
    finally:
        done.set()
        reader.join()
    assert set(seen) == {True}
    assert (live(project), lists_of(project)) == (new, lists)
    assert (
        sorted(int(each.version) for each in client(project).search_model_versions())
        == [1] * 3 + [2] * 3
    )


@pytest.mark.parametrize("step", UNDER_WAY)
def test_kill_9(tmp_path, clean, step):
    project, (words, pattern) = after_one_night(tmp_path), UNDER_WAY[step]
    home = project.config.home_path

    def under_way():
        with suppress(FileNotFoundError):  # a folder went while it was being listed
            return any(home.glob(pattern))

    with ending_like(clean, project):
        with running(command_line(project, "run"), stderr=subprocess.PIPE, text=True) as night:
            assert any(words in line for line in night.stderr)
            wait_until(under_way, pause=0.005)
        assert night.returncode == -9
        assert not any(home.glob(f"nights/{SECOND}/{step}*.json"))


@pytest.mark.parametrize("free_kib", [0, 200, 1500])
def test_a_full_disk(tmp_path, clean, free_kib, capsys):
    home = tmp_path / "warehouse"
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", home]).returncode:
        pytest.skip("a small file system cannot be mounted here")
    try:
        project, filler = after_one_night(tmp_path), home / "filler"
        with ending_like(clean, project):
            filler.write_bytes(bytes(shutil.disk_usage(home).free - free_kib * 1024))
            assert nightrec(project, "run") == 1
            assert "The disk is full" in capsys.readouterr().err
            filler.unlink()
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


def test_a_tracking_server_that_is_down_for_a_night(tmp_path, clean, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    port, store = free_port(), tmp_path / "server"
    with mlflow_server(store, port):
        project = after_one_night(tmp_path, mlflow={"tracking_uri": f"http://127.0.0.1:{port}"})
    with ExitStack() as servers, ending_like(clean, project):
        assert nightrec(project, "run") == 1
        assert "MLflow does not answer" in capsys.readouterr().err
        assert status(project, capsys)["live_date"] == FIRST
        servers.enter_context(mlflow_server(store, port))
    assert list(store.glob("mlartifacts/**/weights.safetensors"))


def test_two_runs_of_one_date_at_once(tmp_path, clean):
    project = after_one_night(tmp_path)
    command = command_line(project, "run")
    with (
        ending_like(clean, project),
        running(command) as one,
        running([*command, "--force"]) as other,
    ):
        assert (one.wait(), other.wait()) == (0, 0)
