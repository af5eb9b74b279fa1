"""Set a live night's release against the champion, and make it the champion if it holds up."""

import logging
from typing import Any

from models.registry import FALLBACK
from pipeline.files import read_json, write_json
from pipeline.night import Night, Record
from pipeline.project import Project
from pipeline.registry.releases import UNPIN, History, Release, make_champion, set_aliases

log = logging.getLogger(__name__)

PROMOTED, REFUSED, HELD, ROLLED_BACK = "promoted", "refused", "held", "rolled back"


def release_of(night: Night) -> Release:
    models = night.done("evaluate")["models"]
    return Release(night.date, {name: each["version"] for name, each in models.items()})


def inputs(night: Night) -> Any:
    config, made_by = night.config, night.done("evaluate")["fingerprint"]
    return made_by, release_of(night), config.promotion, config.publish.serve


def circumstances(night: Night) -> Any:
    if not night.is_live():
        return None
    history, own = History.of(night.project.store), release_of(night)
    return history.pinned, own in history.rejected, _rival(history, own)


def run(night: Night) -> Record:
    from pipeline.registry.tracking import CHALLENGER, Registry

    project, own = night.project, release_of(night)
    contest = _contest(night, own) if night.is_live() else {}
    with project.store.lock("production"):
        if not (contest and night.is_live()):
            log.info("not a live run: the champions stay as they are")
            return {"verdict": None}
        history = History.of(project.store)
        if own in history.rejected:
            contest |= {"verdict": ROLLED_BACK, "reason": "A rollback rejected this release."}
        elif history.pinned and history.champion != own:
            reason = f"A rollback pinned {history.champion}, until `nightrec promote --unpin`."
            contest |= {"verdict": HELD, "reason": f"{reason} {contest['reason']}"}
        registry = Registry(project)
        won = contest["verdict"] == PROMOTED
        judged = own.versions if won else own.versions_not_in(history.champion)
        registry.set_verdict(judged, contest["verdict"], contest["reason"])
        registry.set_alias(CHALLENGER, own.versions)
        if won:
            make_champion(project, own)
        else:
            set_aliases(project)
    log.info("%s: %s", contest["verdict"], contest["reason"])
    return contest


def unpin(project: Project) -> None:
    with project.store.lock("production"):
        history = History.of(project.store)
        if history.champion and history.pinned:
            make_champion(project, history.champion, UNPIN)
            log.info("unpinned %s", history.champion)


def _rival(history: History, own: Release) -> Release | None:
    """The champion, or the one before it if that is the night's own already."""
    return next((each for each in reversed(history.releases) if each != own), None)


def _contest(night: Night, own: Release) -> Record:
    history, file = History.of(night.project.store), night.folder / "contest.json"
    if history.champion == own:
        earlier = read_json(file)
        won = earlier.get("versions") == own.versions and earlier["verdict"] == PROMOTED
        return earlier if won else {"verdict": PROMOTED, "reason": "It is the champion already."}
    contest = _compared(night, own, history.champion) | {"versions": own.versions}
    write_json(file, contest)
    return contest


def _compared(night: Night, own: Release, champion: Release | None) -> Record:
    from pipeline.registry.comparison import Entrant, NotComparableError, compare, judge_challenger
    from pipeline.registry.tracking import Registry

    served = night.config.publish.serve
    if champion is None:
        return {"verdict": PROMOTED, "reason": "There is no champion yet."}
    version = champion.versions.get(served)
    if version is None or Registry(night.project).find(served, version) is None:
        return {"verdict": PROMOTED, "reason": f"The registry has no champion of {served}."}
    entrants = {
        "challenger": Entrant(served, own.versions[served]),
        "champion": Entrant(served, version),
        FALLBACK: Entrant(FALLBACK, own.versions[FALLBACK]),
    }
    try:
        comparison = compare(night.project, night.date, entrants)
    except NotComparableError as error:
        return {"verdict": PROMOTED, "reason": f"Not compared: the {error}"}
    wins, reason = judge_challenger(comparison, night.config.promotion)
    verdict = PROMOTED if wins else REFUSED
    return {"verdict": verdict, "reason": reason, "comparison": comparison.summary("champion")}
