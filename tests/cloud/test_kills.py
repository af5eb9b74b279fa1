"""The kills of `make test-faults`, with the home in a bucket.

Each command is killed again and again, at a seeded write to the store, until it gets through. It
must then leave what it leaves, undisturbed, on a disk.
"""

import os
import random
import signal
from itertools import count

import pytest

from pipeline.onboarding.demo import shop
from tests.cloud.conftest import stored
from tests.e2e.conftest import SETTINGS
from tests.e2e.test_kills import RETENTION, started_apart
from tests.pipeline.export.test_export import held
from tests.projects import LIST, NEXT_NIGHT, NIGHTS, client, make_shop, nightrec, status

pytestmark = pytest.mark.cloud

# Each command, and the most writes by which a kill comes later than the one before.
COMMANDS = {
    "ingest": 8,
    "run": 40,
    f"backfill --from {NIGHTS[0]} --to {NIGHTS[0]}": 60,
    "rollback": 3,
    "promote --unpin": 2,
    f"forget data/events/{NIGHTS[0]}.csv": 6,
    "erase u0001 u0002": 25,
    "prune": 15,
}


def served(project):
    stores = (held(store.url, store.name) for store in project.config.serving)
    return [stored(project, "live", "date", *LIST), *stores]


def outcome(project, capsys):
    models = client(project).search_registered_models()
    names = {each.name: {k: str(v) for k, v in each.aliases.items()} for each in models}
    return {
        "served": served(project),
        "lists": stored(project, "recommendations", "date", *LIST),
        "events": stored(project, "events", "user_id", "item_id", "event_time", "source_file"),
        "ledger": stored(project, "releases", "entry", "action", "model", "model_version"),
        "status": status(project, capsys),
        "aliases": {k: v for k, v in names.items() if k.startswith(project.config.name)},
    }


def test_killed_commands(tmp_path, services, tracking_uri, relay, postgres, redis_url, capsys):
    def prepared(role, **config):
        shop.generate_shop(folder := tmp_path / role, users=80, days=30)
        last = (folder / f"data/events/{NEXT_NIGHT}.csv").rename(folder / "last.csv")
        config |= {"serving": [{"url": url, "name": role} for url in (postgres, redis_url)]}
        config |= {"retention": RETENTION | {"replaced_days": 0}, "name": services["name"]}
        project = make_shop(folder, **SETTINGS | config)
        assert nightrec(project, "run", "--date", NIGHTS[-1]) == 0
        last.rename(folder / f"data/events/{NEXT_NIGHT}.csv")
        return project

    def killed_at(write, command, fault):
        writes = count(1)

        def kill(method, path):
            if method not in ("GET", "HEAD") and next(writes) == write:
                os.killpg(process.pid, signal.SIGKILL)
                return fault

        process = started_apart(victim, command)
        relay.fault = kill
        process.join()
        relay.fault = lambda method, path: None
        assert process.exitcode in (0, -signal.SIGKILL), command
        return process.exitcode != 0

    twin = prepared("twin")
    victim = prepared("victim", **services | {"mlflow": {"tracking_uri": tracking_uri}})
    for command, stride in COMMANDS.items():
        rng, before, write = random.Random(command), served(twin), 0
        if command.startswith("forget"):
            for project in (twin, victim):
                project.config.resolve(command.split()[1]).unlink()
        undisturbed = started_apart(twin, command)
        undisturbed.join()
        assert undisturbed.exitcode == 0
        expected, kills = outcome(twin, capsys), 0
        # With "lost", the store gets the write that the command died over.
        while killed_at(
            write := write + rng.randint(1, stride), command, rng.choice(("down", "lost"))
        ):
            kills += 1
            for now, old, new in zip(served(victim), before, expected["served"], strict=True):
                assert now in (old, new), f"{command}, killed at write {write}"
            # A rollback that has done all its work is over, though its process has yet to end.
            if command == "rollback" and outcome(victim, capsys) == expected:
                break
        assert kills, command
        assert outcome(victim, capsys) == expected, command
        with capsys.disabled():
            print(f"{command}: killed {kills} times")
