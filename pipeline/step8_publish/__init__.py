"""Score every user on the executors, gate the lists, and commit them."""

import logging
from pathlib import Path
from typing import Any

from models.rules import ListRules
from pipeline.errors import NightrecError
from pipeline.lists.rules import rules_fingerprint, todays_rules
from pipeline.memory import release_memory
from pipeline.night import Night, Record
from pipeline.registry.releases import (
    WITHDRAW,
    History,
    Release,
    Serving,
    make_champion,
    servings,
    was_rolled_back,
)
from pipeline.step8_publish.choice import release_to_serve
from pipeline.tables.declarations import LIVE, RECOMMENDATIONS
from pipeline.tables.store import Files

log = logging.getLogger(__name__)


def inputs(night: Night) -> Any:
    config = night.config
    made_by = night.done("promote" if night.mode == "full" else "sequences")["fingerprint"]
    return made_by, config.publish.serve, config.publish.similar, config.gates.model_dump()


def circumstances(night: Night) -> Any:
    return night.is_live(), release_to_serve(night), rules_fingerprint(todays_rules(night.project))


def run(night: Night) -> Record:
    from pipeline.registry.tracking import Registry
    from pipeline.step8_publish.extras import write_extras

    store, model = night.project.store, night.config.publish.serve
    release, rules = release_to_serve(night), todays_rules(night.project)
    registry = Registry(night.project)
    with store.scratch() as bundles:
        # From the registry, so that what is served is exactly what is registered.
        for name, number in release.versions.items():
            registry.fetch_bundle(name, number, bundles / name)
        try:
            checks, version = write_lists(night, release, bundles, rules)
        except Exception:
            _withdraw(night, release)
            raise
        release_memory(night.project)  # the gate has filled the JVM
        recalls = write_extras(night, release, bundles, rules)
    served = store.files(RECOMMENDATIONS, version).only(date=night.date, model=model)
    content = night.done("sequences")["content"]
    serving = Serving(night.date, release, model, content, rules_fingerprint(rules), version)
    tables = {RECOMMENDATIONS.name: version} | _go_live(night, serving, served)
    rows, where = served.dataset().count_rows(), " and ".join(tables)
    log.info("published %s rows of %s, by %s, to %s", f"{rows:,}", model, release, where)
    return serving.note() | {
        "checks": checks,
        "live": LIVE.name in tables,
        "rows": rows,
        "similar_recall": recalls,
        "tables": tables,
    }


def write_lists(
    night: Night, release: Release, bundles: Path, rules: ListRules
) -> tuple[list[Record], int]:
    from pipeline.gates.lists import check_lists
    from pipeline.gates.runner import enforce
    from pipeline.step8_publish.scoring import expected_of, score

    store, spark = night.project.store, night.project.spark
    with store.staged(RECOMMENDATIONS, score(night, release, bundles, rules)) as staged:
        expected = expected_of(night, release, bundles, rules)
        checks = enforce(night, "lists", check_lists(night.config, staged.frame(spark), expected))
        return checks, store.commit(staged, [night.date])


def _go_live(night: Night, serving: Serving, rows: Files) -> dict[str, int]:
    store = night.project.store
    with store.lock("production"):
        if not night.is_live():
            return {}
        if was_rolled_back(store, serving):
            log.warning("a rollback rejected these very lists, so `live` stays as it is")
            return {}
        if release_to_serve(night) != serving.release:
            raise NightrecError(
                "The champion changed while the users were being scored.\n"
                f"Run `nightrec publish --date {night.date}` again."
            )
        make_champion(night.project, serving.release)  # it may have been withdrawn or overtaken
        return {LIVE.name: store.write(LIVE, rows, note=serving.note())}


def _withdraw(night: Night, blocked: Release) -> None:
    """Models whose lists failed hand the aliases back to those that are being served."""
    store = night.project.store
    with store.lock("production"):
        history, served = History.of(store), servings(store)
        if night.is_live() and served and history.champion == blocked and not history.pinned:
            make_champion(night.project, served[-1].release, WITHDRAW)
