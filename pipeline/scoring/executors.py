"""What runs in Spark's Python workers."""

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, tzinfo
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.artifacts import load_model, save_model
from models.data.dataset import Dataset, Entities
from models.data.histories import SECONDS_PER_DAY, Histories, offsets_of
from models.data.vocabulary import UNKNOWN
from models.device import prepare_process, scoring_device
from models.ranking.due import due_items
from models.ranking.reasons import Reasoner
from models.ranking.recommender import Recommender
from models.ranking.rules import MAIN
from models.ranking.top_k import Lists
from models.registry import FALLBACK
from pipeline.config import Config
from pipeline.config.own_models import import_also_from
from pipeline.project import Project
from pipeline.runs.context import Night
from pipeline.runtime.memory import release_freed_pages
from pipeline.runtime.places import Mirror, Place, fetched
from pipeline.scoring.arrow import list_columns, reason_columns, to_dataset
from pipeline.scoring.counts import NightCounts
from pipeline.scoring.hashed_users import read_hashed_users
from pipeline.scoring.policy import Policies
from pipeline.scoring.training_data import load_data, sequence_files, with_catalogue
from pipeline.tables.declarations import LIVE_LISTS

SCORED = pa.schema([each for each in LIVE_LISTS.schema if each.name != "date"])
CHANCES = pa.schema({"user_id": pa.string(), "score": pa.float64()})
ASKED = "asked"  # the list of an audience's or a request's own items
MOST_MARKETS_HELD = 64
RESTING = "resting"  # a column beside the histories: each user's list, item_id and since


@dataclass(frozen=True)
class Shipped:
    """A release's models and policies. It is sent with each task."""

    job_id: str  # a worker loads the models once for each
    folders: dict[str, Path] = field(compare=False)  # relative: in an archive that Spark shipped
    prepared: Path = field(compare=False)  # likewise: each model's hashed users and its indexes
    policies: Policies = field(compare=False)
    zone: tzinfo = field(compare=False)
    own_models: Path | None = field(compare=False)  # the folder in which their modules may lie


@lru_cache(maxsize=1)
def _recommender(shipped: Shipped) -> Recommender:
    from pyspark import SparkFiles, TaskContext

    prepare_process(threads=1)  # Spark runs one worker a core
    recommender_in.cache_clear()  # it holds an earlier job's models
    root, policies = Path(SparkFiles.getRootDirectory()), shipped.policies
    gpu = (task := TaskContext.get()) and task.resources().get("gpu")  # one that Spark has allotted
    device = scoring_device(f"cuda:{gpu.addresses[0]}" if gpu else "cpu")
    import_also_from(shipped.own_models)
    models = {
        name: load_model(
            root / at, device, read_hashed_users(root / at, root / shipped.prepared / name)
        )
        for name, at in shipped.folders.items()
    }
    return policies.recommender(models)


@lru_cache(maxsize=2)
def _reasoner(shipped: Shipped, model: str) -> Reasoner:
    return Reasoner(model, _recommender(shipped).models)


@lru_cache(maxsize=MOST_MARKETS_HELD)
def recommender_in(shipped: Shipped, market: str | None) -> Recommender:
    from pyspark import SparkFiles

    whole = _recommender(shipped)
    recommender = whole.in_market(market) if market else whole
    recommender.catalogue.load_indexes(Path(SparkFiles.getRootDirectory()) / shipped.prepared)
    return recommender


def forget_models() -> None:
    """After a worker's last task. It would else hold them while the gate fills the JVM."""
    for each in (_recommender, _reasoner, recommender_in):
        each.cache_clear()
    gc.collect()
    release_freed_pages()


def by_market(
    policies: Policies, batches: Iterable[pa.RecordBatch], *more: str
) -> Iterator[tuple[str | None, pa.RecordBatch]]:
    """Split batches by what their rows' markets sell, and by further columns of lists."""
    stand_in = {market: first for first, alike in policies.by_market().items() for market in alike}
    for batch in batches:
        groups = defaultdict[tuple[Any, ...], list[int]](list)
        markets = map(stand_in.get, batch["market"].to_pylist())
        others = (map(tuple, batch[name].to_pylist()) for name in more)
        for row, key in enumerate(zip(markets, *others, strict=True)):
            groups[key].append(row)
        yield from ((key[0], batch.take(rows)) for key, rows in groups.items())


def list_rows(
    shipped: Shipped, batches: Iterable[pa.RecordBatch], versions: dict[str, str]
) -> Iterator[pa.RecordBatch]:
    """Every model's main list. The served models also give reasons and the named lists."""
    served = shipped.policies.served
    for market, batch in by_market(shipped.policies, batches, "lists"):
        recommender, names = recommender_in(shipped, market), batch["lists"][0].as_py()
        wanted = {m: [n for n in names if m in served or n == MAIN] for m in versions}
        data = _with_resting(to_dataset([batch], shipped.zone), batch)
        pooled = recommender.pooled(data)
        found = recommender.all_lists(pooled.without_taken(), wanted)
        popular = found.get(FALLBACK, {}).get(MAIN)
        for model, by_list in found.items():
            reasons, start = None, 0
            if model in served:
                together = Lists.side_by_side(list(by_list.values()))
                reasons = _reasoner(shipped, model).explain(pooled, together, popular)
                reasons = reasons.as_variants(shipped.policies.products, data)
            for key, lists in by_list.items():
                policy, variants = (
                    recommender.policies[key],
                    recommender.as_variants(key, lists, data),
                )
                columns = list_columns(batch["user_id"], variants, policy)
                columns["market"] = batch["market"].take(np.nonzero(lists.items != UNKNOWN)[0])
                if policy.due:
                    columns["due_date"] = _due_dates(pooled, lists, policy.due)
                if reasons:
                    ranks = slice(start, start := start + lists.items.shape[1])
                    columns |= reason_columns(lists, reasons.of(ranks))
                yield _scored(columns, list=key, model=model, model_version=versions[model])


def _due_dates(data: Dataset, lists: Lists, span: range) -> pa.Array:
    rows, positions = np.nonzero(lists.items != UNKNOWN)
    items = lists.items_in(data.items.vocabulary)[rows, positions]
    days = due_items(data.histories.clicks, span).last_time_on(rows, items) // SECONDS_PER_DAY
    return pa.array(days.astype(np.int32), pa.date32(), mask=days == 0)


def _scored(columns: dict[str, pa.Array], **constants: str) -> pa.RecordBatch:
    count = len(columns["rank"])
    columns = columns | {name: pa.repeat(value, count) for name, value in constants.items()}
    arrays = [columns.get(each.name, pa.nulls(count, each.type)) for each in SCORED]
    return pa.record_batch(arrays, schema=SCORED)


def _with_resting(data: Dataset, batch: pa.RecordBatch) -> Dataset:
    if RESTING not in batch.column_names:
        return data
    names, ids, since = batch[RESTING].flatten().flatten()
    encoded, lengths = ids.dictionary_encode(), pc.list_value_length(batch[RESTING]).fill_null(0)
    items = Entities.plain(data.items.vocabulary.extended(encoded.dictionary.to_pylist()).ids)
    listed = Histories(
        data.histories.users,
        offsets_of(lengths.to_numpy()),
        items.vocabulary.indexes(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()],
        np.zeros(len(ids), bool),
        since.to_numpy(),
    )
    resting = {n.as_py(): listed.where(np.asarray(pc.equal(names, n))) for n in names.unique()}
    return replace(data, items=items, resting=resting)


def chance_rows(
    shipped: Shipped, batches: Iterable[pa.RecordBatch], model: str
) -> Iterator[pa.RecordBatch]:
    """For each user who may be offered any, the sum of a model's scores of the items on ASKED."""
    for market, batch in by_market(shipped.policies, batches):
        recommender = recommender_in(shipped, market)
        data = recommender.pooled(to_dataset([batch], shipped.zone))
        best = recommender.all_lists(data, {model: [ASKED]})[model][ASKED]
        scores = recommender.chances_of(model, data, best.items, best.vocabulary)
        rows = pa.record_batch([batch["user_id"], np.nansum(scores, axis=1)], schema=CHANCES)
        yield rows.filter(np.isfinite(scores).any(axis=1))


def recount(
    folders: dict[str, Place], config: Config, day: date, shared: Place
) -> dict[str, Place]:
    """Make the models' counts anew for a night. Returns the folders of those that have any."""
    prepare_process(threads=1)
    project, new = Project(config), dict[str, Place]()
    night = Night(project, day)
    data = load_data(project, sequence_files(night))
    with TemporaryDirectory() as scratch:
        for name, folder in folders.items():
            model = load_model(fetched(folder, Path(scratch)))
            if (recounted := model.recounted(data, NightCounts(night))) is not model:
                copy = Mirror(new.setdefault(name, shared / name), Path(scratch), pull=False)
                save_model(name, with_catalogue(project, recounted), copy.path)
                copy.push()
    return new
