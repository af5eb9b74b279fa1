"""Promotion, withdrawal, rollback, pinning and retention, as pure functions of the ledger.

A function that changes production returns the entries to append, and none if all is as wanted.
"""

from datetime import date
from itertools import pairwise, takewhile

from pipeline.errors import InputError
from pipeline.releases.entries import (
    CHAMPION_ACTIONS,
    HELD,
    HOLD,
    PROMOTE,
    PROMOTED,
    REFUSE,
    REFUSED,
    RESTORE,
    ROLLBACK,
    ROLLED_BACK,
    SERVE,
    UNPIN,
    WITHDRAW,
    DatedVersion,
    Entry,
    Ledger,
    Release,
    Serving,
    Verdict,
)

REJECTED = Verdict(ROLLED_BACK, "A rollback rejected this release.")
UNRIVALLED = Verdict(PROMOTED, "It scored its night, as every champion had seen later events.")
REINSTATED = {
    ROLLBACK: Verdict(PROMOTED, "A rollback made it the champion again."),
    WITHDRAW: Verdict(PROMOTED, "It is the champion again, as its successor's lists failed."),
}


def overrule(ledger: Ledger, challenger: Release, verdict: Verdict) -> Verdict:
    """The final verdict: a rollback outranks whatever the comparison found."""
    if challenger in ledger.rejected:
        return REJECTED._replace(comparison=verdict.comparison)
    if ledger.pinned and ledger.champion != challenger:
        reason = f"A rollback pinned {ledger.champion}, until `nightrec promote --unpin`."
        return Verdict(HELD, f"{reason} {verdict.reason}", verdict.comparison)
    return verdict


def apply_verdict(ledger: Ledger, challenger: Release, verdict: Verdict) -> list[Entry]:
    action = {PROMOTED: PROMOTE, REFUSED: REFUSE}.get(verdict.outcome, HOLD)
    if action == PROMOTE and ledger.champion == challenger:
        return []
    # A run that was killed after this entry comes to the same verdict again.
    last = ledger.entries[-1] if ledger.entries else None
    if last and last.release == challenger and last.verdict and last.verdict[:2] == verdict[:2]:
        return []
    return [Entry(action, challenger, verdict)]


def release_to_serve(ledger: Ledger, day: date, challenger: Release | None) -> Release | None:
    """The release that scores a live night: its own if promoted, else the champion."""
    if challenger and not ledger.pinned and challenger not in ledger.rejected:
        judged = ledger.last_verdict_on(challenger)
        if judged and judged.action == PROMOTE:
            return challenger
    # The champion may be of a later night that was never published, and must not score this one.
    stand_ins = [ledger.live.release] if ledger.live else ledger.champions[::-1]
    usable = (each for each in ledger.champions[-1:] + stand_ins if each.date <= day)
    return next(usable, challenger)


def serve(ledger: Ledger, serving: Serving) -> list[Entry]:
    """Put a night's lists into `live`, and make their release the champion if it is not (again)."""
    judged = ledger.last_verdict_on(serving.release)
    verdict = UNRIVALLED if judged and judged.action != PROMOTE else None
    promotion = Entry(PROMOTE, serving.release, verdict)
    entries = [] if ledger.champion == serving.release else [promotion]
    if ledger.live != serving or ledger.live_is_restored:
        entries.append(Entry(SERVE, serving.release, serving=serving))
    return entries


def withdraw(ledger: Ledger, blocked: Release) -> list[Entry]:
    """Make the served release the champion again, after a new champion's lists have failed."""
    if ledger.live and ledger.champion == blocked != ledger.live.release and not ledger.pinned:
        return [Entry(WITHDRAW, ledger.live.release)]
    return []


def roll_back(ledger: Ledger, target: Serving) -> list[Entry]:
    is_pinned = ledger.pinned and ledger.champion == target.release
    pin = [] if is_pinned else [Entry(ROLLBACK, target.release)]
    return [*pin, Entry(RESTORE, target.release, serving=target)]


def unpin(ledger: Ledger) -> list[Entry]:
    return [Entry(UNPIN, ledger.champions[-1])] if ledger.pinned else []


def was_rolled_back(ledger: Ledger, serving: Serving) -> bool:
    """Whether a rollback took these lists out of `live`, and no later one put them back."""
    is_out = False
    for before, after in pairwise(entry for entry in ledger.entries if entry.serving):
        if after.action == RESTORE and after.serving != before.serving:
            is_out = serving == before.serving or (is_out and serving != after.serving)
    return is_out


def refusals_in_a_row(ledger: Ledger) -> dict[date, str]:
    """The reason for each night's refusal since the last change of champion, oldest first."""
    recent = takewhile(lambda entry: entry.action not in CHAMPION_ACTIONS, reversed(ledger.entries))
    refused = [entry for entry in recent if entry.action == REFUSE][::-1]
    return {entry.release.date: entry.verdict.reason for entry in refused if entry.verdict}


def rollback_targets(ledger: Ledger) -> list[Serving]:
    """The last night of each release that was served before the champion, newest first."""
    seniority, last_nights = ledger.seniority, {each.release: each for each in ledger.servings}
    earlier = list(seniority)[: seniority[ledger.champion]] if ledger.champion else []
    usable = (each for each in reversed(earlier) if each not in ledger.rejected)
    return [last_nights[release] for release in usable if release in last_nights]


def serving_of(ledger: Ledger, day: date) -> Serving:
    """What was last live for a night, by a release that is not rejected if there is one."""
    if matches := [each for each in reversed(ledger.servings) if each.date == day]:
        return max(matches, key=lambda each: each.release not in ledger.rejected)
    nights = ", ".join(sorted({str(each.date) for each in ledger.servings})[-10:]) or "none"
    raise InputError(f"{day} has never been live (the latest that have: {nights}).")


def retained_servings(ledger: Ledger, rollbacks: int) -> list[Serving]:
    """What is kept however old it is: the live lists, and those that rollbacks need."""
    return ledger.servings[-1:] + rollback_targets(ledger)[:rollbacks]


def retained_versions(ledger: Ledger, rollbacks: int) -> set[tuple[str, str]]:
    served = [each.release for each in retained_servings(ledger, rollbacks)]
    return {pair for each in served + ledger.champions[-1:] for pair in each.versions.items()}


def verdicts(ledger: Ledger) -> dict[DatedVersion, Verdict]:
    """The verdict that stands on each model version, for MLflow's tags."""
    found: dict[DatedVersion, Verdict] = {}
    champion = None
    for entry in ledger.entries:
        is_champion = entry.action in CHAMPION_ACTIONS
        champion = entry.release if is_champion else champion
        if verdict := REINSTATED.get(entry.action, entry.verdict):
            judged = entry.release.versions_not_in(None if is_champion else champion)
            found |= dict.fromkeys(judged, verdict)
    for release in ledger.rejected:
        found |= dict.fromkeys(release.versions_not_in(champion), REJECTED)
    return found
