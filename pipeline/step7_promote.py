"""Make a live night's versions the champions, all together."""

import logging
from typing import Any

from pipeline.night import Night, Record
from pipeline.registry.releases import Release, add_release, releases
from pipeline.tables.declarations import RELEASES

log = logging.getLogger(__name__)


def versions_of(night: Night) -> dict[str, str]:
    return {name: each["version"] for name, each in night.done("evaluate")["models"].items()}


def inputs(night: Night) -> Any:
    return night.done("evaluate")["fingerprint"], versions_of(night), night.is_live()


def run(night: Night) -> Record:
    from pipeline.registry.tracking import Registry

    store, tonight = night.project.store, Release(night.date, versions_of(night))
    with store.lock("production"):
        earlier = releases(store)
        if not night.is_live() or (earlier and earlier[-1].date > night.date):
            log.info("not a live run: the champions stay as they are")
            return {"promoted": False}
        if earlier[-1:] != [tonight]:
            add_release(store, tonight)
        retired = {model for each in earlier for model in each.versions} - set(tonight.versions)
        Registry(night.project).crown(tonight.versions, retired)
        return {"promoted": True, "tables": {RELEASES.name: store.version(RELEASES)}}
