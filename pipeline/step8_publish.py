"""Score every user on the executors, gate the lists, and commit them."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from pipeline.errors import GateError
from pipeline.night import Night, Record
from pipeline.registry.releases import live_release, make_champion, releases
from pipeline.step7_promote import release_of
from pipeline.tables.declarations import ITEMS, LIVE, RECOMMENDATIONS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)


def inputs(night: Night) -> Any:
    config = night.config
    return (
        night.done("promote")["fingerprint"],
        config.publish.serve,
        config.gates.min_users_covered,
    )


def circumstances(night: Night) -> Any:
    return night.is_live(), sorted(_unavailable(night))


def run(night: Night) -> Record:
    from pipeline.gates.lists import check_lists
    from pipeline.gates.runner import enforce
    from pipeline.lists.training_data import sequence_files

    config, store, spark = night.config, night.project.store, night.project.spark
    sequences = sequence_files(night).frame(spark)
    unavailable = store.files(ITEMS).frame(spark).where("NOT available")
    with (
        TemporaryDirectory(dir=night.folder) as scratch,
        store.staged(RECOMMENDATIONS, _score(night, sequences, Path(scratch))) as staged,
    ):
        checks = check_lists(config, staged.frame(spark), sequences, unavailable)
        try:
            enforce(night, "lists", checks)
        except GateError:
            _withdraw(night)
            raise
        tables = {RECOMMENDATIONS.name: store.commit(staged, [night.date])}
    committed = store.files(RECOMMENDATIONS, tables[RECOMMENDATIONS.name])
    served = committed.only(date=night.date, model=config.publish.serve)
    with store.lock("production"):
        if night.is_live():
            release = release_of(night)
            make_champion(night.project, release)  # it may have been withdrawn or overtaken
            note = {"date": str(night.date), "versions": release.versions}
            tables[LIVE.name] = store.write(LIVE, served, note=note)
    rows, where = served.dataset().count_rows(), " and ".join(tables)
    log.info("published %s rows of %s to %s", f"{rows:,}", config.publish.serve, where)
    return {"checks": checks, "live": LIVE.name in tables, "rows": rows, "tables": tables}


def _withdraw(night: Night) -> None:
    """Models whose lists were blocked hand the aliases back to those that are being served."""
    store = night.project.store
    with store.lock("production"):
        serving = live_release(store)
        if serving and releases(store)[-1:] == [release_of(night)]:
            make_champion(night.project, serving)


def _unavailable(night: Night) -> frozenset[str]:
    items = night.project.store.files(ITEMS).dataset()
    return frozenset(items.to_table(["item_id"], ~pc.field("available"))["item_id"].to_pylist())


def _score(night: Night, sequences: "DataFrame", scratch: Path) -> "DataFrame":
    from pyspark.sql import functions as F

    from pipeline.lists.arrow import HISTORY_COLUMNS
    from pipeline.lists.executors import SCORED_COLUMNS, Scoring
    from pipeline.registry.tracking import Registry

    registry, bundles = Registry(night.project), {}
    for model, version in release_of(night).versions.items():
        # From the registry, so that what is served is exactly what is registered.
        registry.fetch_bundle(model, version, scratch / model)
        bundles[model] = version, scratch / model
    tasks = night.project.spark.sparkContext.defaultParallelism
    # The same users in the same batches every time, which keeps scores equal to the last bit.
    histories = sequences.select(*HISTORY_COLUMNS).repartition(tasks, "user_id")
    scoring = Scoring(bundles, _unavailable(night))
    scored = histories.sortWithinPartitions("user_id").mapInArrow(scoring, SCORED_COLUMNS)
    return scored.withColumn("date", F.lit(night.date))
