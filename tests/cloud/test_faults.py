"""Whatever befalls the store, the locks or the process, `live` is whole and a rerun mends it."""

import threading
from itertools import count

import pytest

from tests.cloud.conftest import FIRST, SECOND, live, stored
from tests.cloud.test_storage import cut_locks
from tests.projects import command_line, nightrec, status
from tests.servers import kill_with_children, running

pytestmark = pytest.mark.cloud

# Each table's commit, in the order in which a night that goes live makes them.
COMMITS = "recommendations", "served", "releases", "live"


def is_commit(method, path, table):
    return method == "PUT" and f"/tables/{table}/_delta_log/" in path and path.endswith(".json")


def test_one_night_through_every_fault(remote_shop, relay, postgres, on_disk, capsys):
    project, publish = remote_shop(), ("publish", "--date", SECOND)
    assert nightrec(project, "run", "--date", FIRST) == 0
    assert nightrec(project, "run", "--date", SECOND, "--mode", "data") == 0

    def failing(command, fault, message):
        relay.fault = fault
        assert nightrec(project, *command) == 1
        assert message in capsys.readouterr().err
        relay.fault = lambda method, path: None
        assert live(project) in on_disk.values()

    def down_from(is_moment, first="down"):
        """The request at that moment gets the fault `first`, and no later one gets through."""
        met = []

        def fault(method, path):
            met.extend([path] * bool(met or is_moment(method, path)))
            return met and (first if len(met) == 1 else "down")

        return fault

    # A training that is killed goes on from the checkpoint in the bucket, on an empty disk.
    killed, train = threading.Event(), ("train", "--date", SECOND)
    with running(command_line(project, *train)) as process:
        relay.fault = lambda method, path: killed.set() if "holdout.safetensors" in path else None
        assert killed.wait(240)
        kill_with_children(process)
    assert project.storage.find(f"nights/{SECOND}/checkpoints/ssept/*/fit.safetensors")
    for step in ("train", "evaluate", "promote"):
        assert nightrec(project, step, "--date", SECOND) == 0

    def cutting_locks(method, path):
        if is_commit(method, path, "served"):
            cut_locks(postgres)

    failing(publish, cutting_locks, "has lost its locks")
    assert live(project) == on_disk[FIRST]
    for table, first in zip(COMMITS, ("down", "lost", "lost", "down"), strict=True):
        fault = down_from(lambda method, path, table=table: is_commit(method, path, table), first)
        failing(publish, fault, "The object store does not answer")

    # Two machines publish the date at once.
    command = command_line(project, *publish, "--force")
    with running(command) as one, running(command) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert live(project) == on_disk[SECOND]
    entries = stored(project, "releases", "entry", "model")
    assert len(entries) == len(set(entries))
    state = status(project, capsys)
    assert (state["failures"], state["behind"], state["live_date"]) == ([], [], SECOND)

    # A rollback and an erasure, with the store going down at one request after another.
    for command, step in ((["rollback", "--to", FIRST], 25), (["erase", "u0001"], 150)):
        for moment in count(step, step):
            requests = count()
            relay.fault = down_from(lambda *_, at=moment, made=requests: next(made) == at)
            ended = nightrec(project, *command)
            relay.fault = lambda method, path: None
            without = [[row for row in rows if row[2] != "u0001"] for rows in on_disk.values()]
            assert live(project) in (*on_disk.values(), *without)
            if not ended:
                break
            assert "The object store does not answer" in capsys.readouterr().err
        assert moment > step
    assert live(project) == without[0]
