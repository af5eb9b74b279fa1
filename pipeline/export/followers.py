"""Keep what follows the ledger in line with it: `live`, the stores under `serving`, and MLflow."""

import logging
from functools import partial

from pipeline.config.secrets import with_secrets
from pipeline.config.services import ServingStore
from pipeline.export.stores import Claim
from pipeline.export.tables import BESIDE_LIVE, export, look_at
from pipeline.project import Project
from pipeline.releases import production
from pipeline.releases.erased_users import follow_erasures
from pipeline.releases.ledger import live_date
from pipeline.runs.failures import in_words, recording
from pipeline.runs.fingerprints import fingerprint
from pipeline.tables.declarations import BY_ITSELF, LIVE, TABLES

log = logging.getLogger(__name__)

CHANGED, UNREAD = "changed", "unread"  # the states of a store that `status` reports


def export_live(project: Project, only_behind: bool = False, take_over: bool = False) -> None:
    """Write `live` to every store under `serving`. A store that is down stops no other."""
    day, errors = live_date(project), []
    with recording(project, day, "export"):
        for index, store in enumerate(project.config.serving if day else []):
            if only_behind and not _is_behind(project, store):
                continue
            try:
                url, mark = with_secrets(store.url, f"serving[{index}].url"), _mark(project)
                rows = export(project, LIVE, url, name=store.name, take_over=take_over)
                _record_contents(project, store, url)
                project.storage.write(_mark_key(project, store), mark)
                log.info("exported %s rows to serving[%d]", f"{rows:,}", index)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]


def behind(project: Project) -> list[str]:
    """The names of all that has not followed the ledger yet. Needs only `home`."""
    stores = enumerate(project.config.serving if live_date(project) else [])
    return [
        *["live"] * production.live_is_behind(project),
        *(f"serving[{index}]" for index, store in stores if _is_behind(project, store)),
        *["MLflow"] * production.registry_is_behind(project),
    ]


def store_troubles(project: Project) -> list[dict[str, str]]:
    """Ask each store that should be level whether it still holds what it was given."""
    found = []
    for index, store in enumerate(project.config.serving if live_date(project) else []):
        if _is_behind(project, store):
            continue
        name = f"serving[{index}]"
        try:
            state, message = (
                CHANGED,
                _change_in(project, store, with_secrets(store.url, f"{name}.url")),
            )
        except Exception as error:
            state, message = UNREAD, f"could not be read: {in_words(error)}"
        if message:
            found.append({"store": name, "state": state, "message": message})
    return found


def _change_in(project: Project, store: ServingStore, url: str) -> str | None:
    held, contents = look_at(project, url, store.name)
    if conflict := Claim.of(project).conflict(held):
        return f"{conflict}; to take it back, run `nightrec export live --take-over`"
    if held.night and held.night != live_date(project):
        return f"holds the night of {held.night}; run `nightrec export live`"
    if project.storage.read(_contents_key(project, store)) not in (None, contents.encode()):
        return "no longer holds the rows that it was given; run `nightrec export live`"
    return None


def _record_contents(project: Project, store: ServingStore, url: str) -> None:
    """Record a digest of the store's own answer, as its triggers and policies may change rows."""
    project.storage.delete(key := _contents_key(project, store))
    try:
        project.storage.write(key, look_at(project, url, store.name).contents.encode())
    except Exception as error:  # the lists are in the store all the same
        log.warning("the store could not be read back: %s", in_words(error))


def follow_ledger(project: Project) -> list[str]:
    """Finish what a killed or failed command has left. Returns what could not be done."""
    problems, stores = [], partial(export_live, only_behind=True)
    followers = (
        production.update_live,
        production.update_related,
        stores,
        production.update_registry,
    )
    with production.changing_production(project):
        for follow in followers:
            try:
                follow(project)
            except Exception as error:
                problems.append(in_words(error))
    return problems


def catch_up(project: Project) -> None:
    """Follow the ledger before a command's own work, which a store that is down does not stop."""
    for table in (table for table in TABLES.values() if table.rebuild == BY_ITSELF):
        project.tables.drop_if_unreadable(table)
    for problem in follow_ledger(project):
        log.warning("still behind the ledger: %s", problem)
    try:
        follow_erasures(project)
    except Exception as error:
        log.warning("model versions may still hold erased users: %s", in_words(error))


def _is_behind(project: Project, store: ServingStore) -> bool:
    return project.storage.read(_mark_key(project, store)) != _mark(project)


def _mark(project: Project) -> bytes:
    paths = (
        path for each in (LIVE, *BESIDE_LIVE.values()) for path in project.tables.files(each).paths
    )
    return fingerprint([path.name for path in paths]).encode()


def _mark_key(project: Project, store: ServingStore) -> str:
    """Where it is recorded which files of `live` the store holds."""
    return f"followers/store-{fingerprint(store, project.config.name)}"


def _contents_key(project: Project, store: ServingStore) -> str:
    return f"{_mark_key(project, store)}-contents"
