"""Make a live night's versions the champions, all together."""

import logging
from typing import Any

from pipeline.night import Night, Record
from pipeline.registry.releases import Release, make_champion

log = logging.getLogger(__name__)


def release_of(night: Night) -> Release:
    models = night.done("evaluate")["models"]
    return Release(night.date, {name: each["version"] for name, each in models.items()})


def inputs(night: Night) -> Any:
    return night.done("evaluate")["fingerprint"], release_of(night).versions


def circumstances(night: Night) -> Any:
    return night.is_live()


def run(night: Night) -> Record:
    with night.project.store.lock("production"):
        if not night.is_live():
            log.info("not a live run: the champions stay as they are")
            return {"promoted": False}
        make_champion(night.project, release_of(night))
        return {"promoted": True}
