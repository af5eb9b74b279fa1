"""Random nights, failures and commands, against a simple model of what the manual promises.

`Expected` is the model. `InMemory` runs the decisions alone, for thousands of steps. `OnDisk` runs
the steps and commands on Delta tables and the embedded MLflow, with no training and no scoring.
"""

import shutil
from contextlib import contextmanager, nullcontext, suppress
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from pipeline.errors import GateError, InputError
from pipeline.export.followers import behind, catch_up
from pipeline.maintenance.erasure import erase
from pipeline.maintenance.prune import prune
from pipeline.maintenance.rollback import rollback
from pipeline.releases import decisions, production, stages
from pipeline.releases.entries import Ledger, Release, Serving, Verdict
from pipeline.releases.ledger import read_ledger
from pipeline.releases.registry import Registry
from pipeline.runs.context import CHAMPION, FULL, Night
from pipeline.runs.results import EvaluateResult, SequencesResult
from pipeline.scoring import related, substitutes
from pipeline.steps import promote, publish
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS, SERVED
from tests.projects import make_project

FIRST_DAY = date(2025, 1, 10)
USERS = ("ann", "bob", "cyd")  # the last is never erased
LISTS_DAYS, VERSIONS_DAYS, ROLLBACKS = 3, 2, 1

# The same date again, the next ones, or an earlier one.
shifts = st.sampled_from([1, 1, 1, 2, 0, 0, -1])
# Corrected events give a date other weights and other lists.
editions = st.sampled_from("aab")
rarely = st.sampled_from([False, False, False, True])


class Lists(NamedTuple):
    day: date
    release: Release
    edition: str

    @classmethod
    def of(cls, serving):
        return cls(serving.date, serving.release, serving.content)

    @property
    def item(self):
        """The one item in these lists, by which a table's rows are known again."""
        return f"{self.day} {self.release.versions['ssept']} {self.edition}"


class Expected:
    def __init__(self):
        self.line = []  # every champion, by when it first was one
        self.reigns = []  # and each time that it became one
        self.champion = self.challenger = None
        self.pinned = False
        self.verdicts = {}
        self.history = []  # of `live`
        self.taken_out = set()  # of `live`, by a rollback
        self.pruned = set()  # lists, and versions as (model, number)

    @property
    def live(self):
        return self.history[-1] if self.history else None

    def is_live(self, day):
        return not self.history or day >= self.live.day

    def is_rejected(self, release):
        return self.verdicts.get(release) == "rolled back"

    def make_champion(self, release):
        self.line += [release] * (release not in self.line)
        self.reigns.append(release)
        self.champion, self.verdicts[release] = release, "promoted"

    def judge(self, release, wins):
        if release == self.champion:
            return
        self.challenger = release
        if self.is_rejected(release):
            return
        if wins and not self.pinned:
            self.make_champion(release)
        else:
            self.verdicts[release] = "held" if self.pinned else "refused"

    def scorer(self, day, own):
        if self.verdicts.get(own) == "promoted" and not self.pinned:
            return own
        if self.champion.date <= day:
            return self.champion
        if self.live:
            return self.live.release
        return next((each for each in self.reigns[::-1] if each.date <= day), own)

    def publish(self, day, own, edition, passes):
        release = self.scorer(day, own)
        lists = Lists(day, release, edition)
        if not passes and self.live and release == self.champion:
            self.make_champion(self.live.release)
        elif passes and lists not in self.taken_out:
            if self.verdicts.get(release) == "refused":
                self.challenger = release
            self.make_champion(release)
            self.history.append(lists)
            self.pruned.discard(lists)

    def earlier(self):
        """The last lists of each good release before the champion, newest first."""
        last = {lists.release: lists for lists in self.history}
        before = self.line[: self.line.index(self.champion)] if self.line else []
        return [last[each] for each in before[::-1] if each in last and not self.is_rejected(each)]

    def target(self, day):
        """What a rollback restores; None where it must refuse."""
        if day:
            that_night = [lists for lists in self.history[::-1] if lists.day == day]
            found = [each for each in that_night if not self.is_rejected(each.release)] + that_night
        else:
            found = [lists for lists in self.earlier() if lists not in self.pruned]
        is_whole = found and not self.pruned & {found[0], *found[0].release.versions.items()}
        return found[0] if is_whole else None

    def roll_back(self, lists):
        self.taken_out = (self.taken_out | {self.live}) - {lists}
        for newer in self.line[self.line.index(lists.release) + 1 :]:
            self.verdicts[newer] = "rolled back"
        self.make_champion(lists.release)
        self.history.append(lists)
        self.pinned = True

    def needed(self):
        return self.history[-1:] + self.earlier()[:ROLLBACKS]

    def prune(self, versions):
        """`versions` has the date of each."""
        nights = {lists.day for lists in self.needed()}
        releases = [self.champion, self.challenger, *(lists.release for lists in self.needed())]
        kept = {version for release in releases for version in release.versions.items()}
        for lists in self.history:
            if (self.live.day - lists.day).days >= LISTS_DAYS and lists.day not in nights:
                self.pruned.add(lists)
        for version, day in versions.items():
            if (self.live.day - day).days >= VERSIONS_DAYS and version not in kept:
                self.pruned.add(version)


class Machine(RuleBasedStateMachine):
    """The rules and invariants. A subclass does what they say to the real code."""

    def __init__(self):
        super().__init__()
        self.expected, self.day, self.entries = Expected(), FIRST_DAY, ()
        self.numbers = {}  # of the version of each set of weights
        self.versions = {}  # the date of each
        self.trained = {}  # each date's latest release and edition

    def train(self, day, edition):
        """Equal weights keep their version, and two editions of a date share `popular`."""
        versions = {}
        for model, weights in (("ssept", (day, edition)), ("popular", day)):
            if weights not in self.numbers or self.numbers[weights] in self.expected.pruned:
                self.numbers[weights] = model, self.register(model, day)
                self.versions[self.numbers[weights]] = day
            versions[model] = self.numbers[weights][1]
        self.trained[day] = Release(day, versions), edition
        return self.trained[day][0]

    def move(self, shift):
        self.day += timedelta(days=shift)
        return self.day

    def promote(self, day, edition, wins):
        release = self.train(day, edition)
        wins = wins or self.expected.champion in (None, release)
        if self.expected.is_live(day):
            self.expected.judge(release, wins)
        self.run_promote(release, Verdict("promoted" if wins else "refused", "On merit."))
        return release

    def publish(self, day, own, edition, passes=True):
        if self.expected.is_live(day):
            self.expected.publish(day, own, edition, passes)
        self.run_publish(day, own, edition, passes)

    @rule(shift=shifts, edition=editions, refused=rarely, gate_fails=rarely)
    def night(self, shift, edition, refused, gate_fails):
        day = self.move(shift)
        self.publish(day, self.promote(day, edition, not refused), edition, not gate_fails)

    @rule(shift=shifts, edition=editions, refused=rarely)
    def night_that_stops_after_promote(self, shift, edition, refused):
        self.promote(self.move(shift), edition, not refused)

    @precondition(lambda self: self.expected.live)
    @rule(shift=shifts, edition=editions, gate_fails=rarely)
    def night_whose_training_fails(self, shift, edition, gate_fails):
        if self.expected.is_live(day := self.move(shift)):
            self.publish(day, None, edition, not gate_fails)

    @precondition(lambda self: self.trained)
    @rule(back=st.integers(0, 2))
    def publish_again(self, back):
        day = sorted(self.trained)[-1 - back % len(self.trained)]
        release, edition = self.trained[day]
        if not self.expected.pruned & set(release.versions.items()):
            self.publish(day, release, edition)

    @precondition(lambda self: self.expected.live)
    @rule(back=st.sampled_from([None, None, None, 0, 1, 2, 4]))
    def rollback(self, back):
        day = None if back is None else self.day - timedelta(days=back)
        if target := self.expected.target(day):
            self.expected.roll_back(target)
        with nullcontext() if target else pytest.raises(InputError):
            self.run_rollback(day)

    @precondition(lambda self: self.expected.pinned)
    @rule()
    def unpin(self):
        self.expected.pinned = False
        self.run_unpin()

    @invariant()
    def the_ledger_only_grows(self):
        assert self.ledger.entries[: len(self.entries)] == self.entries
        self.entries = self.ledger.entries

    @invariant()
    def the_ledger_says_what_is_expected(self):
        ledger, expected = self.ledger, self.expected
        assert (ledger.champion, ledger.pinned) == (expected.champion, expected.pinned)
        assert ledger.challenger == expected.challenger
        assert (ledger.live and Lists.of(ledger.live)) == expected.live
        kept = decisions.retained_servings(ledger, ROLLBACKS)
        assert list(map(Lists.of, kept)) == expected.needed()
        self.check_verdicts({key[1:]: v.outcome for key, v in decisions.verdicts(ledger).items()})

    @invariant()
    def nothing_rejected_is_in_production(self):
        if live := self.ledger.live:
            assert Lists.of(live) not in self.expected.taken_out
            assert not self.expected.is_rejected(live.release)
            assert not self.expected.is_rejected(self.ledger.champion)

    def check_verdicts(self, found, without=frozenset()):
        expected = self.expected
        wanted = {("ssept", each.versions["ssept"]): v for each, v in expected.verdicts.items()}
        wanted |= dict.fromkeys(expected.champion.versions.items() if wanted else (), "promoted")
        wanted = {version: v for version, v in wanted.items() if version not in without}
        assert {version: found.get(version) for version in wanted} == wanted


class InMemory(Machine):
    ledger = Ledger()

    def append(self, entries):
        self.ledger = Ledger((*self.ledger.entries, *entries))

    def register(self, model, day):
        return str(len(self.versions) + 1)

    def run_promote(self, release, verdict):
        if release.date >= (self.ledger.live_date or date.min):
            verdict = decisions.overrule(self.ledger, release, verdict)
            self.append(decisions.apply_verdict(self.ledger, release, verdict))

    def run_publish(self, day, own, edition, passes):
        if day >= (self.ledger.live_date or date.min):
            release = decisions.release_to_serve(self.ledger, day, own)
            serving = Serving(day, release, "ssept", edition, "policy")
            if not passes:
                self.append(decisions.withdraw(self.ledger, release))
            elif not decisions.was_rolled_back(self.ledger, serving):
                self.append(decisions.serve(self.ledger, serving))

    def run_rollback(self, day):
        ledger = self.ledger
        targets = [decisions.serving_of(ledger, day)] if day else decisions.rollback_targets(ledger)
        if not targets:
            raise InputError("No earlier release has been live.")
        self.append(decisions.roll_back(ledger, targets[0]))

    def run_unpin(self):
        self.append(decisions.unpin(self.ledger))


class Killed(BaseException):
    pass


@cache
def column_of(path, name):
    """The distinct values in a file, which no commit changes."""
    return set(pq.read_table(path, columns=[name], partitioning=None)[name].to_pylist())


def project_in(folder):
    retention = {"lists_days": LISTS_DAYS, "versions_days": VERSIONS_DAYS, "rollbacks": ROLLBACKS}
    project = make_project(
        folder, models={"ssept": {}}, publish={"serve": "ssept"}, retention=retention
    )
    project.spark = None
    return project


class OnDisk(Machine):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.project = folder, project_in(folder)
        self.registry = Registry(self.project)
        self.run_id = self.registry.client.create_run(self.registry.experiment_id).info.run_id
        for model in ("ssept", "popular"):
            self.registry.client.create_registered_model(self.registry.name_of(model))
        (folder / "version/artifacts/bundle").mkdir(parents=True)
        self.erased, self.backfill, self.kill_in, self.was_killed = set(), False, None, False

    @property
    def ledger(self):
        return read_ledger(self.project)

    def register(self, model, day):
        name, source = self.registry.name_of(model), str(self.folder / "version")
        tags = {"model": model, "date": str(day)}
        return str(
            self.registry.client.create_model_version(name, source, self.run_id, tags).version
        )

    @contextmanager
    def command(self, name):
        """Patches for one command. A kill comes after its entry in the ledger, if it has one."""
        before, follower = (
            self.ledger.entries,
            "update_registry" if name == "promote" else "update_live",
        )
        update = getattr(production, follower)

        def die_once_appended(*arguments, **options):
            if self.ledger.entries != before:
                raise Killed
            update(*arguments, **options)

        with pytest.MonkeyPatch.context() as patch:
            if self.kill_in == name:
                patch.setattr(production, follower, die_once_appended)
            try:
                yield patch
                self.was_killed = False
            except Killed:
                self.was_killed = True

    def start(self, day, mode=FULL):
        if self.was_killed:
            catch_up(self.project)
        return Night(self.project, day, backfill=self.backfill, mode=mode)

    def run_promote(self, release, verdict):
        night = self.start(release.date)
        models = {name: {"version": v, "metrics": {}} for name, v in release.versions.items()}
        night.save(EvaluateResult(models=models))
        with self.command("promote") as patch:
            patch.setattr(promote, "_on_merit", lambda *_: verdict)
            promote.Promote().run(night)

    def run_publish(self, day, own, edition, passes):
        def write_lists(night, release, *_):
            if not passes:
                raise GateError("The lists gate failed.")
            row = {"date": day, "model": "ssept", "item_id": Lists(day, release, edition).item}
            rows = [row | {"user_id": user, "rank": 1} for user in set(USERS) - self.erased]
            lists = pa.Table.from_pylist(rows, RECOMMENDATIONS.schema)
            return [], self.project.tables.write(RECOMMENDATIONS, lists, [day]), None

        night = self.start(day, FULL if own else CHAMPION)
        night.save(SequencesResult(content=edition))
        if own:
            models = {name: {"version": v, "metrics": {}} for name, v in own.versions.items()}
            night.save(EvaluateResult(models=models))
        with self.command("publish") as patch, suppress(GateError):
            patch.setattr(stages, "served_stages", lambda *_: {})
            patch.setattr(publish, "write_lists", write_lists)
            patch.setattr(substitutes, "write_similar_items", lambda *_: None)
            patch.setattr(related, "write_bought_together", lambda *_: None)
            publish.Publish().run(night)

    def run_rollback(self, day):
        with self.command("rollback"):
            rollback(self.project, day)

    def run_unpin(self):
        with self.command("unpin"), production.changing_production(self.project) as ledger:
            production.record(self.project, decisions.unpin(ledger))

    @initialize()
    def two_good_nights(self):
        for _ in range(2):
            self.night(1, "a", refused=False, gate_fails=False)

    @rule(step=st.sampled_from(["promote", "publish"]), shift=shifts, edition=editions)
    def killed_night(self, step, shift, edition):
        self.kill_in, day = step, self.move(shift)
        release = self.promote(day, edition, wins=True)
        if step == "publish":
            self.publish(day, release, edition)
        self.kill_in = None

    @precondition(lambda self: self.expected.target(None))
    @rule()
    def killed_rollback_and_the_same_again(self):
        self.kill_in = "rollback"
        self.rollback(None)
        assert "live" in behind(self.project)
        self.kill_in = None
        self.run_rollback(None)

    @rule(shift=st.integers(-2, 1), edition=editions)
    def backfilled_night(self, shift, edition):
        self.start(day := self.day + timedelta(days=shift))
        before = self.ledger.entries, self.project.tables.version(LIVE)
        self.backfill, trained = True, dict(self.trained)
        release = self.train(day, edition)
        self.run_promote(release, Verdict("promoted", "On merit."))
        self.run_publish(day, release, edition, passes=True)
        self.backfill, self.trained = False, trained
        assert (self.ledger.entries, self.project.tables.version(LIVE)) == before

    @precondition(lambda self: len(self.erased) < len(USERS) - 1)
    @rule()
    def erase(self):
        self.erased.add(user := USERS[len(self.erased)])
        with self.command("erase"):
            list(erase(self.project, [user]))

    @rule()
    def prune(self):
        self.expected.prune(self.versions)
        with self.command("prune"):
            list(prune(self.project, dry_run=False))

    @invariant()
    def live_and_mlflow_follow_the_ledger(self):
        if self.was_killed:
            return
        expected, client = self.expected, self.registry.client
        assert behind(self.project) == []
        rows = sorted((r["user_id"], r["item_id"]) for r in self.project.tables.files(LIVE).rows())
        assert rows == [(user, expected.live.item) for user in USERS if user not in self.erased]
        for model, champion in expected.champion.versions.items():
            aliases = client.get_registered_model(self.registry.name_of(model)).aliases
            wanted = {"champion": champion, "challenger": expected.challenger.versions[model]}
            assert {alias: str(version) for alias, version in aliases.items()} == wanted
        found = self.registry.versions()
        tags = {(each.tags["model"], str(each.version)): each.tags.get("verdict") for each in found}
        assert tags.keys() == self.versions.keys() - expected.pruned
        self.check_verdicts(tags, without=expected.pruned)

    @invariant()
    def what_is_retained_is_there_for_a_rollback(self):
        files = self.project.tables.files(SERVED).paths
        kept = {lists.item for lists in set(self.expected.history) - self.expected.pruned}
        assert {item for path in files for item in column_of(path, "item_id")} == kept

    @invariant()
    def erased_users_are_in_no_file(self):
        for table in (LIVE, SERVED, RECOMMENDATIONS):
            for path in self.project.tables.path(table).glob("*=*/**/*.parquet"):
                assert not self.erased & column_of(path, "user_id"), path


def test_the_decisions_keep_to_the_model():
    run_state_machine_as_test(
        InMemory,
        settings=settings(max_examples=100, phases=[Phase.generate], stateful_step_count=40),
    )


@pytest.mark.long
def test_the_commands_keep_to_the_model(tmp_path):
    def machine():
        return OnDisk(shutil.copytree(empty, tmp_path / uuid4().hex))

    (empty := tmp_path / "empty").mkdir()
    Registry(project_in(empty))  # MLflow takes seconds to make its database
    few = settings(
        max_examples=3,
        stateful_step_count=25,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=few)
